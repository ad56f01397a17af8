package setstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// ClearCache empties the cache.
func (s *Store) ClearCache() {
	s.setCache.InvalidateAll()
	s.budget.ClearCache()
}

// Delete synchronously deletes the chunks of sets that are no longer in audience.stored_set.
func (s *Store) Delete(ctx context.Context, durable bool, ids []string) error {
	for batch := range slices.Chunk(ids, 5000) {
		var params clickhouse.Params
		statement := fmt.Sprintf("alter table %s delete where set_id in %s settings mutations_sync = 1", s.getTableName(durable), params.Quoted("UUID", batch))
		if err := s.runMutation(ctx, durable, statement, params); err != nil {
			return err
		}
	}
	return nil
}

// ForgetResults removes the results of a process's tasks from the queue's cache, after a set that one refers to became unavailable.
func (s *Store) ForgetResults(ctx context.Context, processID int64) error {
	_, err := s.store.PG.Exec(ctx, "select tq.forget($1)", processID)
	return err
}
