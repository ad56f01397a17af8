package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// Small parts share a segment, up to these limits. When ClickHouse merges one of them, the others are read again.
const (
	maxGroupRows  = 1 << 18
	maxGroupParts = 1024
)

var errSourceRemoved = failure.NewPermanentError("the source has been removed")

// groupParts divides parts into the groups that become one segment each, in the order of their days.
// A part without a name is read by its days, so it is a group by itself.
func groupParts(parts []plan.Part) (groups [][]plan.Part) {
	parts = slices.SortedStableFunc(slices.Values(parts), func(a, b plan.Part) int { return cmp.Compare(a.Days.From, b.Days.From) })
	var small []plan.Part
	for _, part := range parts {
		if part.Name == "" || part.Rows > maxGroupRows/2 {
			groups = append(groups, []plan.Part{part})
			continue
		}
		if len(small) == maxGroupParts || source.CountRows(small)+part.Rows > maxGroupRows {
			groups, small = append(groups, small), nil
		}
		small = append(small, part)
	}
	if small != nil {
		groups = append(groups, small)
	}
	return groups
}

// job is one segment to build.
type job struct {
	*target
	metadata  segment.Metadata
	replacing *source.Replacing
	// mayEvict is true if a gather needs the segment, so that it may take the disk space of idle ones.
	mayEvict bool
}

// newJob returns the job for a group of parts. The segment gets the time column first, then the required
// columns, the default ones, and those that gathers have asked of the source's existing segments.
func (ix *Indexer) newJob(t *target, table source.Table, parts []plan.Part, existing []*segment.Segment, required []segment.ColumnSpec) job {
	metadata := segment.Metadata{SourceID: t.Source.ID, SourceKey: t.getSourceKey(), Parts: parts, PurgeCount: t.PurgeCount}
	if metadata.IsSorted = t.Source.Time != nil; metadata.IsSorted {
		metadata.Columns = append(metadata.Columns, segment.NewValueSpec(*t.Source.Time))
	}
	var inherited []segment.ColumnSpec
	for _, s := range existing {
		for _, column := range s.Columns {
			if s.SourceKey == metadata.SourceKey && column.Encoding != segment.Internal && !slices.Contains(inherited, column) {
				inherited = append(inherited, column)
			}
		}
	}
	optional := slices.Concat(ix.listDefaultColumns(t, table, existing), ix.filterColumns(t, inherited, existing))
	for i, column := range slices.Concat(required, optional) {
		switch {
		case slices.Contains(metadata.Columns, column) || i >= len(required) && len(metadata.Columns) >= maxColumns && column != segment.PositionColumn:
		case t.isContact(column):
			metadata.Unsupported = append(metadata.Unsupported, segment.UnsupportedColumn{ColumnSpec: column, Reason: "it holds contacts"})
		default:
			metadata.Columns = append(metadata.Columns, column)
		}
	}
	return job{target: t, metadata: metadata, replacing: table.Replacing, mayEvict: len(required) > 0}
}

// build reads the job's parts into a writer, and passes that to finish once the server has proved that it had them.
func (ix *Indexer) build(ctx context.Context, j job, finish func(*segment.Writer) error) (err error) {
	options := segment.WriterOptions{BufferBytes: ix.Budget.Limit() / 10, TextBytes: min(ix.Budget.Limit()/32, 64<<20), MayEvict: j.mayEvict}
	release, err := ix.Budget.Reserve(ctx, options.EstimateMemory(&j.metadata))
	if err != nil {
		return err
	}
	defer release()
	writer, err := ix.Segments.NewWriter(j.metadata, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()

	parts := j.metadata.Parts
	rows := plan.RowFilter{Source: j.Source, Window: plan.Always}
	if parts[0].Name == "" {
		rows.Window = parts[0].Days
	}
	proof := &source.Proof{
		Zone: j.Zone, Reads: plan.RowFilter{Source: j.Source, Window: source.SpanDays(parts)}.AppendReads(nil, nil),
		Matches: func(now source.Snapshot) bool { return now[j.Source.Name].HasParts(parts) },
		// Named parts never change, so a server that has them after the read and returned all their rows had them throughout.
		ChecksOnlyAfter: parts[0].Name != "",
	}
	ctx, cancel := context.WithCancelCause(ix.Snapshotter.WithProof(ctx, proof))
	defer cancel(nil)
	if j.replacing != nil {
		// The parts are read as they are, and the deletion vectors do the work of FINAL.
		rows.Source.ReadMode = plan.ReadMode{}
	}
	if err := ix.readRows(ctx, j, rows, &rowConsumer{writer, j.metadata.Columns, cancel}); err != nil {
		return cmp.Or(writer.Err(), err)
	}
	return finish(writer)
}

// rowConsumer passes the rows of a query to a writer, and cancels the query once that has failed.
type rowConsumer struct {
	writer  *segment.Writer
	columns []segment.ColumnSpec
	cancel  context.CancelCauseFunc
}

func (c *rowConsumer) Reset() { c.writer.Rows.Reset() }

func (c *rowConsumer) Add(clients []uint32, values [][]int64) {
	for i, column := range c.columns {
		for row := 0; column.Encoding == segment.Float && row < len(values[i]); row++ {
			if bits := values[i][row]; bits != segment.Null {
				values[i][row] = segment.EncodeFloat(math.Float64frombits(uint64(bits)))
			}
		}
	}
	if c.writer.Rows.Add(clients, values); c.writer.Err() != nil {
		c.cancel(c.writer.Err())
	}
}

// readRows reads the job's columns, and the sorting keys of a ReplacingMergeTree.
func (ix *Indexer) readRows(ctx context.Context, j job, rows plan.RowFilter, consumer *rowConsumer) error {
	b, parts := &sqlgen.Builder{Zone: j.Zone}, j.metadata.Parts
	q := dictionary.Query{ValueCount: len(j.metadata.Columns), Universe: []plan.RowFilter{dictionary.SelectAllRows(j.Source)}, TextEncoders: map[int]dictionary.TextEncoder{}}
	values := make([]string, len(j.metadata.Columns))
	for i, column := range j.metadata.Columns {
		if values[i] = selectColumn(b, column, parts); column.Encoding == segment.Text {
			q.TextEncoders[i] = func(text []byte) int64 { return consumer.writer.Rows.EncodeText(i, text) }
		}
	}
	var client string
	client, q.ClientType = b.Client(j.Source)
	q.Text = sqlgen.Select(client, values...) + selectFrom(b, rows, parts)
	q.Params = b.Params
	q.CheckRowCount = func(ctx context.Context, rowCount int64) error {
		if err := ix.checkRowCount(ctx, j, rows, rowCount); err != nil || j.replacing == nil {
			return err
		}
		// This runs on the connection that read the rows, so the same proof covers both.
		consumer.writer.Rows.Flush()
		return ix.readKeys(ctx, j, rows, consumer.writer.Keys)
	}
	return ix.Dictionary.Scan(ctx, q, consumer)
}

func selectFrom(b *sqlgen.Builder, rows plan.RowFilter, parts []plan.Part) string {
	if parts[0].Name == "" {
		return b.From(rows)
	}
	return b.From(rows, "_part in "+b.Texts(source.ListPartNames(parts)))
}

// checkRowCount fails unless rowCount, the number of rows that a read of named parts returned, is consistent with them.
// It may be lower than theirs, since deleted rows and rows without a client are not returned.
func (ix *Indexer) checkRowCount(ctx context.Context, j job, rows plan.RowFilter, rowCount int64) error {
	parts := j.metadata.Parts
	if parts[0].Name == "" || rowCount == source.CountRows(parts) {
		return nil
	}
	if err := source.CheckPartRows(ctx, ix.Store, j.Source, parts); err != nil {
		return err
	}
	b := &sqlgen.Builder{Zone: j.Zone}
	from := selectFrom(b, rows, parts)
	return source.CheckRowCount(ctx, ix.Store, from, b.Params, rowCount)
}

// selectColumn returns the SQL for a column: a Nullable(String) for text, and otherwise an Int64 with [segment.Null] for null.
// A float is sent as its bits. Adding zero turns -0, whose bits are those of segment.Null, into 0.
func selectColumn(b *sqlgen.Builder, column segment.ColumnSpec, parts []plan.Part) string {
	var value string
	switch column.Encoding {
	case segment.Text:
		return "cast(" + b.Text(&column.Column) + " as Nullable(String))"
	case segment.Internal:
		return selectPosition(b, parts)
	case segment.Float:
		value = "reinterpretAsInt64(toFloat64(" + b.Value(&column.Column) + ") + 0.0)"
	default:
		value = b.Clamped(&column.Column, segment.MaxValue)
	}
	return fmt.Sprintf("ifNull(%s, toInt64(%d))", value, int64(segment.Null))
}

// selectPosition returns the SQL for [segment.PositionColumn].
func selectPosition(b *sqlgen.Builder, parts []plan.Part) string {
	var start int64
	names, starts := make([]string, len(parts)), make([]string, len(parts))
	for i, part := range parts {
		names[i], starts[i], start = b.Params.Text(part.Name), strconv.FormatInt(start, 10), start+part.Rows
	}
	return fmt.Sprintf("toInt64(transform(toString(_part), [%s], [%s], 0) + _part_offset)", strings.Join(names, ", "), strings.Join(starts, ", "))
}

// readKeys reads [segment.KeyColumns] for every row of the job's parts. A row without a client still replaces others.
func (ix *Indexer) readKeys(ctx context.Context, j job, rows plan.RowFilter, keys *segment.RowBuffer) error {
	b, parts := &sqlgen.Builder{Zone: j.Zone}, j.metadata.Parts
	hash := fmt.Sprintf("sipHash128Keyed((toUInt64(%s), toUInt64(%s)), %s)", b.Int(j.KeySalt[0]), b.Int(j.KeySalt[1]), j.replacing.SortingKey)
	selectHalf := func(start int) string {
		return fmt.Sprintf("toInt64(bitShiftRight(reinterpretAsUInt64(substring(%s, %d, 8)), 2))", hash, start)
	}
	selectOptional := func(column *plan.Column) string {
		if column == nil {
			return "materialize(toInt64(0))"
		}
		return b.Clamped(column, segment.MaxValue)
	}
	selected := []string{selectHalf(1), selectHalf(9), selectOptional(j.replacing.Version), selectOptional(j.replacing.IsDeleted), selectPosition(b, parts)}
	values, results := make([][]int64, len(selected)), proto.Results{}
	for i := range selected {
		selected[i] += " as " + sqlgen.ValueAlias(i)
		results = append(results, proto.ResultColumn{Data: (*proto.ColInt64)(&values[i])})
	}
	rows.Source.Client = nil
	text := "select " + strings.Join(selected, ", ") + selectFrom(b, rows, parts)

	var rowCount int64
	var inBlockZero []uint32
	keys.Reset()
	defer keys.Flush()
	err := ix.Store.Do(ctx, ch.Query{Body: text, Parameters: b.Params, Result: results, OnResult: func(context.Context, proto.Block) error {
		inBlockZero = slices.Grow(inBlockZero[:0], len(values[0]))[:len(values[0])]
		keys.Add(inBlockZero, values)
		rowCount += int64(len(values[0]))
		return nil
	}})
	if err != nil {
		return err
	}
	return ix.checkRowCount(ctx, j, rows, rowCount)
}
