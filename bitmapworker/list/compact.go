package list

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// mergeSmallBatches copies the batches that audience.select_batches_to_merge selects, if any, into one batch.
func mergeSmallBatches(ctx context.Context, st *clickhouse.Store, list string) error {
	var batchIDs []int64
	if err := st.PG.QueryRow(ctx, "select audience.select_batches_to_merge($1)", list).Scan(&batchIDs); err != nil || batchIDs == nil {
		return err
	}
	if incomplete, err := FindIncomplete(ctx, st, batchIDs); err != nil || len(incomplete) > 0 {
		return err // merging would lose the missing entries permanently
	}
	merged, err := beginBatch(ctx, st)
	if err != nil {
		return err
	}
	var params clickhouse.Params
	err = st.Exec(ctx, fmt.Sprintf("insert into %[1]s (batch, form, id, digest) select %[2]s, form, id, digest from %[1]s where batch in %[3]s",
		st.Table("list_entry"), params.Int(merged), addInt64ArrayParam(&params, batchIDs)), params)
	if err != nil {
		return fmt.Errorf("merge a list's batches: %w", err)
	}
	if err := blankErased(ctx, st, []int64{merged}, 0); err != nil {
		return err
	}
	_, err = st.PG.Exec(ctx, "select audience.merge_batches($1, $2, $3)", list, batchIDs, merged)
	return err
}

func addInt64ArrayParam(params *clickhouse.Params, values []int64) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = strconv.FormatInt(value, 10)
	}
	return params.Numbers("Int64", texts)
}

// Compact is the task that deletes the entries of batches that Postgres no longer references, and restarts the
// erasures whose processes failed.
func (h Handler) Compact(ctx context.Context, _ *task.Task, _ struct{}) (struct{}, error) {
	if _, err := h.Store.PG.Exec(ctx, "select audience.expire_lists(), audience.resume_erasures()"); err != nil {
		return struct{}{}, err
	}
	// A batch has its row in Postgres before it has entries, so ClickHouse is queried first.
	table := h.Store.Table("list_entry")
	present, err := h.Store.SelectStrings(ctx, "select toString(batch) from "+table+" group by batch", nil)
	if err != nil {
		return struct{}{}, err
	}
	var orphanBatches []int64
	err = h.Store.PG.QueryRow(ctx, "select array(select unnest($1::text[])::bigint except select id from audience.list_batch)", present).Scan(&orphanBatches)
	if err != nil {
		return struct{}{}, err
	}
	for batchIDs := range slices.Chunk(orphanBatches, 10_000) {
		var params clickhouse.Params
		statement := fmt.Sprintf("alter table %s delete where batch in %s settings mutations_sync = 1", table, addInt64ArrayParam(&params, batchIDs))
		if err := h.Store.Exec(ctx, statement, params); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
}
