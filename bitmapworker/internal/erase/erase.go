// Package erase implements the two tasks of a client erasure.
//
// [Handler.Suppress] suppresses the clients permanently, which publishes their exits. After the exits have been
// delivered, [Handler.Purge] deletes their ids and contacts from the dictionary, lists, owned tables, the index and
// stored texts. Older sets still contain the client numbers, but these no longer resolve to ids.
package erase

import (
	"context"
	"fmt"
	"slices"
	"time"
	"uuid"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/query"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// Handler runs erasure tasks, using the dictionary, set store and indexer of a query engine.
type Handler struct{ *query.Engine }

// Suppress is the first task of an erasure. It records keyed hashes of the ids and adds their numbers to the hidden
// set.
func (h Handler) Suppress(ctx context.Context, _ *task.Task, erasureID int64) (struct{}, error) {
	var requestedIDs []string
	var key []byte
	err := h.Store.PG.QueryRow(ctx, "select client_ids, key from audience.erasure, audience.erased where id = $1", erasureID).Scan(&requestedIDs, &key)
	if err != nil {
		return struct{}{}, err
	}
	if err := h.recordClientsFound(ctx, erasureID, requestedIDs); err != nil {
		return struct{}{}, fmt.Errorf("count the clients to erase: %w", err)
	}
	ids := expandSpellings(requestedIDs)
	digests := make([][]byte, len(ids))
	for i, id := range ids {
		digest := dictionary.HashErasedID(key, id)
		digests[i] = digest[:]
	}
	// Assign numbers to unknown ids too, so that a concurrent scan cannot give them numbers outside the hidden set.
	var texts proto.ColStr
	texts.AppendArr(ids)
	numbers, err := h.Dictionary.Resolve(ctx, texts, nil)
	if err != nil {
		return struct{}{}, err
	}
	previousSetID, hidden, err := h.loadHiddenClients(ctx)
	if err != nil {
		return struct{}{}, err
	}
	hidden = roaring.Or(hidden, roaring.BitmapOf(numbers...))
	hidden.Remove(dictionary.NoNumber)
	staged, err := h.Sets.Stage(ctx, setstore.PendingSet{Clients: hidden})
	if err == nil {
		_, err = h.Store.PG.Exec(ctx, "select audience.suppress_erased_clients($1, $2, $3)", digests, previousSetID, staged[0])
	}
	return struct{}{}, err
}

// expandSpellings returns every id that one of the given ids stands for, sorted and distinct.
func expandSpellings(requestedIDs []string) (ids []string) {
	for _, id := range requestedIDs {
		ids = dictionary.AppendIDSpellings(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// recordClientsFound stores how many clients of the given ids the dictionary or a source has.
func (h Handler) recordClientsFound(ctx context.Context, erasureID int64, requestedIDs []string) error {
	scope, err := h.readScope(ctx)
	if err != nil {
		return err
	}
	remaining, foundCount := expandSpellings(requestedIDs), 0
	dictionaryTable := plan.Source{Database: h.Store.Database, Table: "client", Client: &plan.Column{Name: "id", Type: "String"}}
	for i, source := range slices.Concat([]plan.Source{dictionaryTable}, scope.Sources) {
		var b sqlgen.Builder
		found, err := h.selectMatches(ctx, sqlgen.QuoteTable(source), formatClientID(&b, source), b.Params, remaining)
		// An unreadable source must not delay the suppression, which does not depend on the count.
		if err != nil && (i == 0 || ctx.Err() != nil) {
			return err
		}
		counted := map[string]bool{}
		for _, id := range found {
			if !counted[id] {
				foundCount++
			}
			for _, spelling := range dictionary.AppendIDSpellings(nil, id) {
				counted[spelling] = true
			}
		}
		remaining = slices.DeleteFunc(remaining, func(id string) bool { return counted[id] })
	}
	_, err = h.Store.PG.Exec(ctx, "select audience.record_clients_found($1, $2)", erasureID, foundCount)
	return err
}

// loadHiddenClients returns the id and the contents of the set of all erased client numbers. The id is nil before the
// first erasure.
func (h Handler) loadHiddenClients(ctx context.Context) (set *uuid.UUID, numbers *roaring.Bitmap, err error) {
	if err := h.Store.PG.QueryRow(ctx, "select numbers_set from audience.erased").Scan(&set); err != nil || set == nil {
		return nil, roaring.New(), err
	}
	numbers, err = h.Sets.LoadBitmapByID(ctx, *set)
	return set, numbers, err
}

// Purge is the last task of an erasure. It purges every erasure that is due, and postpones erasureID if that one is
// not.
func (h Handler) Purge(ctx context.Context, _ *task.Task, erasureID int64) (erased int, err error) {
	var due []int64
	var ids []string
	if err := h.Store.PG.QueryRow(ctx, "select * from audience.list_due_erasures($1)", erasureID).Scan(&due, &ids); err != nil {
		return 0, err
	}
	if len(due) > 0 {
		if err := h.purge(ctx, due, expandSpellings(ids)); err != nil {
			return 0, fmt.Errorf("erase clients: %w", err)
		}
		if _, err := h.Store.PG.Exec(ctx, "select audience.finish_erasures($1)", due); err != nil {
			return 0, err
		}
	}
	_, err = h.Store.PG.Exec(ctx, "select audience.postpone_erasure($1)", erasureID)
	return len(ids), err
}

// purgePollInterval bounds how long a runner caches the data of clients that another runner has purged.
const purgePollInterval = 10 * time.Second

// WatchPurges clears the runner's caches after each purge, until ctx ends. Query results do not depend on it.
func (h Handler) WatchPurges(ctx context.Context) {
	ticker := time.NewTicker(purgePollInterval)
	defer ticker.Stop()
	for lastPurgeCount := int64(-1); ; {
		var purgeCount int64
		// After an error, the next poll retries.
		if h.Store.PG.QueryRow(ctx, "select purges from audience.erased").Scan(&purgeCount) == nil && purgeCount != lastPurgeCount {
			if (lastPurgeCount < 0 || h.clearCaches(ctx) == nil) && ctx.Err() == nil {
				lastPurgeCount = purgeCount
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (h Handler) clearCaches(ctx context.Context) error {
	h.Sets.ClearCache()
	return h.Dictionary.ClearCache(ctx)
}
