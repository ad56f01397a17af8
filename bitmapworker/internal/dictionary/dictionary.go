// Package dictionary maps each client id to a dense uint32, the client number, which is never reused. Sets of clients
// are bitmaps of these numbers.
//
// The pairs are rows of the ClickHouse table client. The row of audience.dictionary in Postgres records which numbers
// are committed (see audience.commit_numbers), so an interrupted insert has no effect.
//
// [Dictionary.Scan] replaces the ids in a query's result with numbers, and assigns numbers to new clients. It uses the
// fastest representation that fits in the memory budget: a hash table, a packed table of sorted integer ids, or a join
// in ClickHouse. [ForEachPage] maps numbers back to ids.
package dictionary

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/semaphore"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
)

// Dictionary numbers the clients that queries return. It is safe for concurrent use.
type Dictionary struct {
	store  *clickhouse.Store
	budget *memory.Budget
	// maxBytes is the maximum size of the table.
	maxBytes int64
	// assignLock serializes the assignment of numbers, since only one of several concurrent commits would succeed.
	assignLock *semaphore.Weighted

	// loadLock guards the fields below, and is held while they are refreshed.
	loadLock   *semaphore.Weighted
	table      *table
	loadedEnd  int64
	verified   extent
	purges     int64
	isTooLarge bool
	// hashedCount is how many clients of a packed table are expected to be in no run.
	hashedCount int64
	// tableMutex guards the entries of table.
	tableMutex sync.RWMutex

	// bytes is the size of the table.
	bytes atomic.Int64

	erased atomic.Pointer[Erased]
}

// budgetPercent is the share of the memory budget that the table may take.
const budgetPercent = 55

// New returns a Dictionary whose table counts against budget.
func New(store *clickhouse.Store, budget *memory.Budget) *Dictionary {
	d := &Dictionary{
		store: store, budget: budget, maxBytes: budget.Limit() * budgetPercent / 100,
		assignLock: semaphore.NewWeighted(1), loadLock: semaphore.NewWeighted(1),
	}
	budget.Track(d.Bytes)
	return d
}

// Load brings the copy in memory up to date, so that the next [Dictionary.Scan] need not.
func (d *Dictionary) Load(ctx context.Context) error {
	_, err := d.refreshView(ctx)
	return err
}

// Bytes returns the memory that the dictionary takes now.
func (d *Dictionary) Bytes() int64 { return d.bytes.Load() }

// ReadEnd returns the exclusive upper bound of all client numbers.
func (d *Dictionary) ReadEnd(ctx context.Context) (end int64, err error) {
	if err = d.store.PG.QueryRow(ctx, "select committed from audience.dictionary").Scan(&end); err != nil {
		return 0, fmt.Errorf("read the dictionary's extent: %w", err)
	}
	return end, nil
}

// view is a snapshot of the dictionary.
type view struct {
	extent

	gapStarts, gapEnds []string
	erased             *Erased
	// purges is incremented when ids have been deleted.
	purges int64
	// table has at least the view's clients. It is nil if they do not fit in memory.
	table *table
}

// buildCommittedCondition returns the condition that a row of the table client is committed.
func (v *view) buildCommittedCondition(params *clickhouse.Params) string {
	condition := "number < " + params.Int(v.end)
	if len(v.gapStarts) > 0 {
		condition += fmt.Sprintf(" and not arrayExists((low, high) -> number >= low and number < high, %s, %s)",
			params.Numbers("UInt32", v.gapStarts), params.Numbers("UInt32", v.gapEnds))
	}
	return condition
}

// readView returns the current view, with its field erased unset, and the number of erased ids.
func readView(ctx context.Context, store *clickhouse.Store) (v *view, erased int, err error) {
	v = new(view)
	err = store.PG.QueryRow(ctx, `
		select committed, size, array(select lower(g)::text from unnest(gaps) g), array(select upper(g)::text from unnest(gaps) g),
			digests, purges
		from audience.dictionary, audience.erased`).Scan(&v.end, &v.size, &v.gapStarts, &v.gapEnds, &erased, &v.purges)
	if err != nil {
		return nil, 0, fmt.Errorf("read the dictionary's extent: %w", err)
	}
	return v, erased, nil
}

func (d *Dictionary) readViewWithErased(ctx context.Context) (*view, error) {
	v, erased, err := readView(ctx, d.store)
	if err == nil {
		v.erased, err = d.getErased(ctx, erased)
	}
	return v, err
}

// refreshView returns the current view, and loads its new rows into the table if they fit.
func (d *Dictionary) refreshView(ctx context.Context) (*view, error) {
	if err := d.loadLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.loadLock.Release(1)

	v, err := d.readViewWithErased(ctx)
	if err != nil {
		return nil, err
	}
	if d.purges != v.purges || d.verified.end > v.end || !d.isTooLarge && (d.table == nil || !d.table.hasCapacityFor(v.size)) {
		d.table, d.loadedEnd, d.verified, d.purges = nil, 0, extent{}, v.purges
	}
	if err := v.verify(ctx, d.store, d.verified); err != nil {
		return nil, err
	}
	d.verified = v.extent
	for !d.isTooLarge {
		if d.table == nil {
			d.table, d.loadedEnd = d.newTable(v.size), 0
		}
		if d.isTooLarge = d.table == nil; d.isTooLarge || d.loadedEnd >= v.end {
			break
		}
		err = d.loadNewRows(ctx, v)
		// After a partial load, the runs of a packed table cannot be appended to, and allocateTexts would count texts twice.
		if errors.Is(err, errTableFull) || errors.Is(err, errTextsFull) || errors.Is(err, errTooLarge) || (err != nil && (d.table.runs != nil || d.loadedEnd == 0)) {
			d.table = nil
		}
		if errors.Is(err, errTableFull) {
			d.hashedCount *= 4
		} else if d.isTooLarge = errors.Is(err, errTooLarge); err != nil && !d.isTooLarge && !errors.Is(err, errTextsFull) {
			return nil, err
		}
	}
	if v.table = d.table; v.table == nil {
		d.bytes.Store(0)
	}
	return v, nil
}

// newTable returns the fastest kind of table that fits, or nil.
func (d *Dictionary) newTable(clients int64) *table {
	d.hashedCount = max(d.hashedCount, 2*clients/maxRuns, 1)
	switch {
	case getTableBytes(clients) <= d.maxBytes:
		return newTable(clients)
	case getPackedBytes(clients, d.hashedCount) <= d.maxBytes:
		return newPackedTable(clients, d.hashedCount)
	}
	return nil
}

var (
	errTableFull = errors.New("the table has too few slots")
	errTextsFull = errors.New("the table has too little capacity for text ids")
	errTooLarge  = errors.New("the dictionary does not fit in its share of the memory")
)

func (d *Dictionary) loadNewRows(ctx context.Context, v *view) error {
	err := d.loadColumn(ctx, v, &idColumn{typ: "UInt64"}, "natural_id", "natural_id > 0")
	if err == nil && d.loadedEnd == 0 {
		err = d.allocateTexts(ctx, v)
	}
	if err == nil {
		err = d.loadColumn(ctx, v, new(idColumn), "id", "natural_id = 0")
	}
	if err != nil {
		return fmt.Errorf("load the dictionary: %w", err)
	}
	d.loadedEnd = v.end
	return nil
}

// allocateTexts sizes a new table for all text ids of v, or returns errTooLarge without reading any of them.
func (d *Dictionary) allocateTexts(ctx context.Context, v *view) error {
	var params clickhouse.Params
	query := fmt.Sprintf("select sum(length(id)) as bytes from %s where natural_id = 0 and %s", d.store.Table("client"), v.buildCommittedCondition(&params))
	totals, err := d.store.Select[struct{ Bytes int64 }](ctx, query, params)
	if err != nil {
		return err
	}
	d.tableMutex.Lock()
	defer d.tableMutex.Unlock()
	if !d.table.growTexts(totals[0].Bytes, d.maxBytes) {
		return errTooLarge
	}
	return nil
}

func (d *Dictionary) loadColumn(ctx context.Context, v *view, ids *idColumn, column, condition string) error {
	var params clickhouse.Params
	var numbers proto.ColUInt32
	var settings []ch.Setting
	if column == "id" {
		settings = append(settings, d.getBlockSizeSetting())
	}
	return d.store.Do(ctx, ch.Query{
		Body: fmt.Sprintf("select number, %s from %s where %s and number >= %s and %s order by number",
			column, d.store.Table("client"), condition, params.Int(d.loadedEnd), v.buildCommittedCondition(&params)),
		Parameters: params,
		Settings:   settings,
		Result:     proto.Results{{Data: &numbers}, {Data: ids.data()}},
		OnResult: func(context.Context, proto.Block) error {
			d.tableMutex.Lock()
			defer d.tableMutex.Unlock()
			if !d.table.growTexts(int64(len(ids.texts.Buf)), d.maxBytes) {
				return errTextsFull // A new table needs no copy, so it may still fit.
			}
			if !d.table.add(ids, numbers) {
				return errTableFull
			}
			if d.bytes.Store(d.table.bytes()); d.Bytes() > d.maxBytes {
				return errTooLarge
			}
			d.budget.Trim()
			return nil
		},
	})
}
