package query

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// CleanUp is the task that removes the stored sets that nothing can use any more.
func (e *Engine) CleanUp(ctx context.Context, _ *task.Task, _ struct{}) (struct{}, error) {
	var snapshotTime time.Time
	var zone plan.Zone
	var sourcesWithSets []plan.Source
	err := e.Store.PG.QueryRow(ctx, `
		select tq.now(), to_jsonb(time_zone), (select jsonb_agg(s) from audience.list_sources_with_sets() s)
		from audience.settings`).Scan(&snapshotTime, &zone, &sourcesWithSets)
	if err != nil {
		return struct{}{}, fmt.Errorf("list the sources: %w", err)
	}
	for _, src := range sourcesWithSets {
		// A table that is gone has no live parts.
		now, err := e.Snapshotter.TakeSnapshot(ctx, zone, []plan.Read{{Source: src, Window: plan.Always}})
		if err != nil && !failure.IsPermanent(err) {
			return struct{}{}, err
		}
		livePartIDs := source.ListPartIDs(now[src.Name].Parts)
		if _, err := e.Store.PG.Exec(ctx, "select audience.retire_outdated_sets($1, $2, $3)", src.ID, livePartIDs, snapshotTime); err != nil {
			return struct{}{}, fmt.Errorf("retire the sets of source %q: %w", src.Name, err)
		}
	}
	return struct{}{}, e.Sets.DeleteOrphanChunks(ctx)
}
