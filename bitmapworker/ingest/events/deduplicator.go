package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/cespare/xxhash/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
)

// An eventKey identifies an event. An event with an empty id is never a duplicate.
//
// It includes the client because the table is ordered by client, which makes lookups cheap, and so that equal event ids
// of two clients do not collide.
type eventKey struct{ client, id string }

// hashSQL computes in ClickHouse what hash does here.
const hashSQL = "xxHash64(%s) * 31 + xxHash64(%s)"

func (k eventKey) hash() uint64 { return xxhash.Sum64String(k.client)*31 + xxhash.Sum64String(k.id) }

// A flush of at most maxUnfilteredKeys events queries the table directly, so a low-volume source never builds a filter.
const maxUnfilteredKeys = 16

// A deduplicator finds the events that a table already has. The table is authoritative; the Bloom filter only avoids
// most lookups.
type deduplicator struct {
	bloomFilter
	// syncedState is the table's state at the last syncFilter.
	syncedState tableState
}

func (d *deduplicator) reset() {
	d.bloomFilter.reset()
	d.syncedState = tableState{}
}

// selectNewRows returns the rows that neither the table nor an earlier request has, and fills in the requests' results.
func (d *deduplicator) selectNewRows(ctx context.Context, lock *writeLock, requests []*request) ([]rowRange, error) {
	totalCount := 0
	for _, r := range requests {
		totalCount += len(r.rows.keys)
	}
	seenKeys, err := d.findStoredKeys(ctx, lock, requests, totalCount)
	if err != nil {
		return nil, err
	}
	var ranges []rowRange
	for _, r := range requests {
		r.result = Result{Rejected: append([]Rejection{}, r.rows.rejected...)}
		for i, k := range r.rows.keys {
			if before := len(seenKeys); k.id != "" {
				if seenKeys[k] = struct{}{}; len(seenKeys) == before {
					r.result.Duplicates++
					continue
				}
			}
			r.result.Stored++
			ranges = appendRow(ranges, r.rows, i)
		}
	}
	return ranges, nil
}

// findStoredKeys returns the keys of requests that the table has, in a set with capacity totalCount.
func (d *deduplicator) findStoredKeys(ctx context.Context, lock *writeLock, requests []*request, totalCount int) (map[eventKey]struct{}, error) {
	hasIDs := func(r *request) bool {
		return slices.ContainsFunc(r.rows.keys, func(k eventKey) bool { return k.id != "" })
	}
	if !slices.ContainsFunc(requests, hasIDs) {
		return nil, nil
	}
	if totalCount > maxUnfilteredKeys {
		if err := d.syncFilter(ctx, lock); err != nil {
			return nil, err
		}
	}
	found := make(map[eventKey]struct{}, totalCount)
	candidates := func() *block {
		b := &block{isVisible: true}
		for _, r := range requests {
			for i, k := range r.rows.keys {
				if k.id == "" || totalCount > maxUnfilteredKeys && !d.mayContain(k.hash()) {
					continue
				}
				if _, isKnown := found[k]; !isKnown {
					b.ranges = appendRow(b.ranges, r.rows, i)
				}
			}
		}
		return b
	}
	// A resent batch usually has its original times, so a lookup by client and time reads few parts. The remaining
	// candidates are looked up by client alone.
	unresolved := candidates()
	if l := lock.layout; unresolved.Rows() > maxUnfilteredKeys && l.timeIndex != noColumn {
		if err := lookUpKeys(ctx, lock, unresolved, found, l.clientIndex, l.timeIndex); err != nil {
			return nil, err
		}
		unresolved = candidates()
	}
	return found, lookUpKeys(ctx, lock, unresolved, found, lock.layout.clientIndex)
}

// lookUpKeys adds to found the keys of candidates that the table has. It reads only rows whose value in each of
// matchColumns occurs among the candidates.
func lookUpKeys(ctx context.Context, lock *writeLock, candidates *block, found map[eventKey]struct{}, matchColumns ...int) error {
	if candidates.Rows() == 0 {
		return nil
	}
	input := candidates.buildInput(lock.layout)
	external := proto.Input{input[lock.layout.idIndex]}
	var conditions []string
	for _, column := range matchColumns {
		external = append(external, input[column])
		conditions = append(conditions, fmt.Sprintf("%[1]s in (select %[1]s from candidates)", clickhouse.Quote(input[column].Name)))
	}
	client, id := formatKeyColumns(lock.layout)
	var clients, ids proto.ColStr
	return lock.store.Do(ctx, ch.Query{
		Body: fmt.Sprintf("select %[1]s, %[2]s from %[3]s prewhere %[4]s where (%[1]s, %[2]s) in (select %[1]s, %[2]s from candidates)",
			client, id, lock.store.Table(lock.table), strings.Join(conditions, " and ")),
		ExternalTable: "candidates",
		ExternalData:  external,
		Result:        proto.Results{{Data: &clients}, {Data: &ids}},
		OnResult: func(context.Context, proto.Block) error {
			for i := range ids.Rows() {
				found[eventKey{clients.Row(i), ids.Row(i)}] = struct{}{}
			}
			return nil
		},
	})
}

// formatKeyColumns returns a row's key as two Strings.
func formatKeyColumns(l *layout) (client, id string) {
	const text = "ifNull(toString(%s), '')"
	return fmt.Sprintf(text, clickhouse.Quote(l.names[l.clientIndex])), fmt.Sprintf(text, clickhouse.Quote(l.names[l.idIndex]))
}

var errSaturated = errors.New("the Bloom filter is saturated")

// syncFilter adds the keys that any runner or load has written since syncedState. A part's name contains its highest
// block number, so only new parts are read.
func (d *deduplicator) syncFilter(ctx context.Context, lock *writeLock) error {
	// After a restart, ClickHouse reuses the block numbers of deleted parts.
	if restarted := max(lock.serverStart-d.syncedState.serverStart, d.syncedState.serverStart-lock.serverStart) > 1; restarted || lock.uuid != d.syncedState.uuid {
		d.reset()
	}
	if d.isSaturated() {
		return nil
	}
	var err error
	if lock.lastBlock > d.syncedState.lastBlock {
		var hashes proto.ColUInt64
		client, id := formatKeyColumns(lock.layout)
		isNew := fmt.Sprintf("toInt64(splitByChar('_', _part)[3]) > %d", d.syncedState.lastBlock)
		if slices.ContainsFunc(lock.layout.allColumns, func(c sourcetable.Column) bool { return c.Name == "_part" }) {
			isNew = "true" // That column shadows the virtual column _part.
		}
		err = lock.store.Do(ctx, ch.Query{
			Body: fmt.Sprintf("select "+hashSQL+" from %s where %s and %s is not null",
				client, id, lock.store.Table(lock.table), isNew, clickhouse.Quote(lock.layout.names[lock.layout.idIndex])),
			Result: proto.Results{{Data: &hashes}},
			OnResult: func(context.Context, proto.Block) error {
				if d.add(hashes); d.isSaturated() {
					return errSaturated
				}
				return nil
			},
		})
	}
	if err != nil && !errors.Is(err, errSaturated) {
		return err
	}
	d.syncedState = lock.tableState
	return nil
}
