package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// RunMaintenance is the task that runs every minute. Each step runs whether or not the others fail.
func (h *Handler) RunMaintenance(ctx context.Context, _ *task.Task, _ struct{}) (struct{}, error) {
	watched := h.recordHighWatermarks(ctx)
	_, maintenanceErr := h.Engine.Store.PG.Exec(ctx, "select audience.run_maintenance()")
	_, expiryErr := h.Engine.Store.PG.Exec(ctx, "select audience.expire_versions()")
	return struct{}{}, errors.Join(watched, maintenanceErr, expiryErr, h.syncMembersView(ctx))
}

type monitoredSource struct {
	ID              int
	Database, Table string
}

// recordHighWatermarks stores in Postgres the high watermarks of each source that has a max_lag.
func (h *Handler) recordHighWatermarks(ctx context.Context) error {
	pg := h.Engine.Store.PG
	rows, _ := pg.Query(ctx, "select s.id, s.database, s.table_name from audience.source s join audience.source_lag l on l.source_id = s.id")
	watched, err := pgx.CollectRows(rows, pgx.RowToStructByPos[monitoredSource])
	if err != nil {
		return fmt.Errorf("list the sources with a max_lag: %w", err)
	}
	var failures []error
	for _, source := range watched {
		watermarks, err := h.readHighWatermarks(ctx, source)
		if err == nil {
			_, err = pg.Exec(ctx, "select audience.record_high_watermarks($1, $2)", source.ID, watermarks)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// readHighWatermarks returns each partition's highest block number, which an insert raises and a merge or a mutation does not.
// A view or a sharded table has no local parts, so its rows are counted.
func (h *Handler) readHighWatermarks(ctx context.Context, source monitoredSource) (map[string]int64, error) {
	type mark struct {
		Name  string `json:"name"`
		Value int64  `json:"value"`
	}
	var params clickhouse.Params
	rows, err := h.Engine.Store.Select[mark](ctx, fmt.Sprintf(`
		select concat((select toString(any(uuid)) from system.tables where database = %[1]s and name = %[2]s), '/', partition_id) as name,
			max(max_block_number) as value
		from system.parts where active and database = %[1]s and table = %[2]s and not startsWith(partition_id, 'patch-')
		group by partition_id`, params.Text(source.Database), params.Text(source.Table)), params)
	if err == nil && len(rows) == 0 {
		rows, err = h.Engine.Store.Select[mark](ctx, "select 'rows' as name, count() as value from "+clickhouse.Quote(source.Database)+"."+clickhouse.Quote(source.Table)+" having value > 0", nil)
	}
	watermarks := map[string]int64{}
	for _, m := range rows {
		watermarks[m.Name] = m.Value
	}
	return watermarks, err
}

// WarmUpParams selects between starting and stopping the nightly warm-up.
type WarmUpParams struct {
	Stop bool `json:"stop"`
}

// WarmUp is the task that starts or stops the warm-up. It returns how many conditions that affected.
func (h *Handler) WarmUp(ctx context.Context, _ *task.Task, params WarmUpParams) (conditions int, err error) {
	err = h.Engine.Store.PG.QueryRow(ctx, "select audience.warm_up($1)", params.Stop).Scan(&conditions)
	return conditions, err
}
