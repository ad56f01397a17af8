package setstore

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// DeleteOrphanChunks deletes the chunks that have no row in audience.stored_set: those of expired
// sets, and those of attempts that failed before they wrote their row.
func (s *Store) DeleteOrphanChunks(ctx context.Context) error {
	var grace time.Duration
	err := s.store.PG.QueryRow(ctx, "select delete_after from audience.settings, audience.expire_sets()").Scan(&grace)
	if err != nil {
		return fmt.Errorf("expire sets: %w", err)
	}
	for _, durable := range []bool{false, true} {
		var params clickhouse.Params
		// A newer chunk may be about to get its row.
		query := fmt.Sprintf("select toString(set_id) from %s group by set_id having max(date_created) <= now() - %s",
			s.getTableName(durable), params.Int(int64(grace.Seconds())))
		var ids []string
		err := s.retryAfterRepair(ctx, durable, func() (err error) {
			ids, err = s.store.SelectStrings(ctx, query, params)
			return err
		})
		if err != nil {
			return err
		}
		err = s.store.PG.QueryRow(ctx, "select array(select unnest($1::text[]) except select id::text from audience.stored_set)", ids).Scan(&ids)
		if err != nil {
			return fmt.Errorf("find orphaned sets: %w", err)
		}
		if err := s.Delete(ctx, durable, ids); err != nil {
			return err
		}
	}
	return s.dropDetachedParts(ctx)
}
