package dictionary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// Query is a ClickHouse query for client ids, each with some Int64 values.
type Query struct {
	// Text names its columns as [sqlgen.Select] does.
	Text   string
	Params clickhouse.Params
	// ClientType is Int64, UInt64 or String.
	ClientType string
	ValueCount int
	// TextEncoders has an entry, by index, for each value that the query selects as a Nullable(String) instead.
	TextEncoders map[int]TextEncoder
	// Sorted asks for each client's rows together, in the order of their first value.
	Sorted bool
	// Universe holds every client that the query can return. If the query returns
	// many new clients, all of these are numbered in one statement.
	Universe []plan.RowFilter
	// CheckRowCount, if set, is called with the number of rows that the query returned, before its connection is released.
	CheckRowCount func(ctx context.Context, rowCount int64) error
}

// formatSources names the sources of q.Universe for an error message. Only the entries of a list have no source name.
func (q *Query) formatSources() string {
	names := make([]string, len(q.Universe))
	for i, rows := range q.Universe {
		if names[i] = "a list"; rows.Source.Name != "" {
			names[i] = fmt.Sprintf("source %q", rows.Source.Name)
		}
	}
	return strings.Join(slices.Compact(names), " and ")
}

// TextEncoder returns the number that stands for a text. It must not keep the slice. A null becomes math.MinInt64.
type TextEncoder func(text []byte) int64

// SelectAllRows returns all the rows of a source.
func SelectAllRows(source plan.Source) plan.RowFilter {
	return plan.RowFilter{Source: source, Window: plan.Always}
}

// Consumer takes the rows of a [Query].
type Consumer interface {
	// Reset is called before the first rows, and again if the query starts over.
	Reset()
	// Add takes a block of rows, as columns. It must not keep the slices.
	Add(clients []uint32, values [][]int64)
}

// Scan runs q and passes its rows to consumer, with numbers in place of ids. It assigns numbers to new clients.
// It fails with a permanent error if the id of a new client exceeds [MaxIDBytes].
func (d *Dictionary) Scan(ctx context.Context, q Query, consumer Consumer) error {
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		v, err := d.refreshView(ctx)
		if err != nil {
			return err
		}
		consumer.Reset()
		pending, err := d.streamKnownRows(ctx, v, q, consumer)
		if errors.Is(err, errTooManyNewClients) && attempt < maxAttempts {
			if err := d.assignAllNumbers(ctx, v, q.Universe); err != nil {
				return err
			}
			continue
		}
		if err != nil || pending.ids.rows() == 0 {
			return err
		}
		clients, err := d.assignNumbers(ctx, &pending.ids)
		if err == nil {
			consumer.Add(filterRowsBelow(NoNumber, clients, pending.values), pending.values)
		}
		return err
	}
}

var errTooManyNewClients = errors.New("new clients keep arriving faster than they can be numbered")

// pendingRows are the rows of new clients, buffered until the query ends.
type pendingRows struct {
	ids    idColumn
	values [][]int64
}

// streamKnownRows passes the rows of the clients in v to consumer, and returns the other rows.
func (d *Dictionary) streamKnownRows(ctx context.Context, v *view, q Query, consumer Consumer) (*pendingRows, error) {
	var (
		ids     = idColumn{typ: q.ClientType}
		values  = make([][]int64, q.ValueCount)
		clients proto.ColUInt32
		pending = &pendingRows{values: make([][]int64, q.ValueCount)}
	)
	results := proto.Results{{Data: ids.data()}}
	texts := map[int]*textColumn{}
	for i := range values {
		if q.TextEncoders[i] == nil {
			results = append(results, proto.ResultColumn{Data: (*proto.ColInt64)(&values[i])})
			continue
		}
		texts[i] = newTextColumn()
		results = append(results, proto.ResultColumn{Data: &texts[i].nullable})
	}
	text, params := q.Text, slices.Clone(q.Params)
	if v.table == nil {
		text = d.buildJoinQuery(v, q, &params)
		results = append(results, proto.ResultColumn{Data: &clients})
	}
	if q.Sorted {
		text += " order by " + sqlgen.ClientAlias + ", " + sqlgen.ValueAlias(0)
	}

	var rowCount int64
	request := ch.Query{
		Body:       text,
		Parameters: params,
		Settings: []ch.Setting{
			// Where the table is sorted by client, grouping then needs no hash table.
			{Key: "optimize_aggregation_in_order", Value: "1"},
			{Key: "query_plan_join_swap_table", Value: "false"},
		},
		Result: results,
		OnResult: func(context.Context, proto.Block) error {
			rowCount += int64(ids.rows())
			for i, column := range texts {
				values[i] = column.encode(values[i][:0], q.TextEncoders[i])
			}
			if v.table != nil {
				clients = slices.Grow(clients[:0], ids.rows())[:ids.rows()]
				d.find(v, &ids, clients)
			}
			// Another scan may be adding to the table. A client that is not in v is treated as new regardless, so that
			// all of its rows are buffered, in order.
			if len(clients) > 0 && int64(slices.Max(clients)) >= v.end {
				if err := pending.appendNewRows(v, &ids, clients, values); err != nil {
					return fmt.Errorf("read the clients of %s: %w", q.formatSources(), err)
				}
				clients = filterRowsBelow(v.end, clients, values)
			}
			if int64(pending.ids.rows()) > d.getMaxPendingRows() || int64(len(pending.ids.texts.Buf)) > d.getMaxPendingIDBytes() {
				return errTooManyNewClients
			}
			consumer.Add(clients, values)
			return nil
		},
	}
	if q.ClientType == "String" {
		request.Settings = append(request.Settings, d.getBlockSizeSetting())
	}
	return pending, source.ReadWithProof(ctx, func(ctx context.Context) error {
		if err := d.store.Do(ctx, request); err != nil || q.CheckRowCount == nil {
			return err
		}
		return q.CheckRowCount(ctx, rowCount)
	})
}

// buildJoinQuery has ClickHouse add each row's number, or NoNumber. The dictionary is the
// larger side, so it is the one that probes a hash table of the other.
func (d *Dictionary) buildJoinQuery(v *view, q Query, params *clickhouse.Params) string {
	known := func(key, condition string) string {
		return fmt.Sprintf("select %s as key, toUInt32(number + 1) as successor from %s where %s and %s",
			key, d.store.Table("client"), condition, v.buildCommittedCondition(params))
	}
	keys := known("id", "1")
	if q.ClientType != "String" {
		// Most ids of a column of integers are positive, and those need no parsing.
		keys = known("to"+q.ClientType+"(natural_id)", "natural_id > 0 and key > 0") + " union all " +
			known("to"+q.ClientType+"OrZero(id)", "natural_id = 0") + " and toString(key) = id"
	}
	return fmt.Sprintf("select found.*, toUInt32(toInt64(known.successor) - 1) from (%s) as known right join (%s) as found on known.key = found.%s",
		keys, q.Text, sqlgen.ClientAlias)
}

func (d *Dictionary) find(v *view, ids *idColumn, numbers []uint32) {
	d.tableMutex.RLock()
	defer d.tableMutex.RUnlock()
	v.table.find(ids, numbers)
}

// appendNewRows copies the rows of a block whose clients are new and not erased. It fails if such an id exceeds [MaxIDBytes].
func (p *pendingRows) appendNewRows(v *view, ids *idColumn, clients []uint32, values [][]int64) error {
	var digits [20]byte
	for row, client := range clients {
		if int64(client) < v.end {
			continue
		}
		id := ids.getText(row, digits[:0])
		if v.erased.Len() > 0 && v.erased.Contains(string(id)) {
			continue
		}
		if err := CheckIDLength(len(id)); err != nil {
			return err
		}
		p.ids.texts.AppendBytes(id)
		for i, column := range values {
			p.values[i] = append(p.values[i], column[row])
		}
	}
	return nil
}

// filterRowsBelow drops the rows whose clients are numbered from end on, and returns the clients that are left.
func filterRowsBelow(end int64, clients []uint32, values [][]int64) []uint32 {
	kept := 0
	for row, client := range clients {
		if int64(client) < end {
			clients[kept] = client
			for _, column := range values {
				column[kept] = column[row]
			}
			kept++
		}
	}
	for i := range values {
		values[i] = values[i][:kept]
	}
	return clients[:kept]
}
