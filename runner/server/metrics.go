package server

import (
	"context"
	"errors"
	"time"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/task"
	"github.com/muster-engine/muster/runner/internal/metrics"
)

// instrumentHandler wraps handler so that the duration and the outcome of each attempt are recorded.
func instrumentHandler(registry *metrics.Metrics, taskType string, handler task.Handler) task.Handler {
	return func(ctx context.Context, t *task.Task) (any, error) {
		startedAt := time.Now()
		result, err := handler(ctx, t)
		outcome := "failed"
		if _, isWaiting := errors.AsType[*task.WaitError](err); isWaiting {
			outcome = "waits"
		} else if err == nil {
			outcome = "completed"
		} else if ctx.Err() != nil {
			outcome = "interrupted"
		}
		registry.RecordAttempt(taskType, outcome, time.Since(startedAt))
		return result, err
	}
}

// registerIndexMetrics adds the gauges of the disk space that worker's index uses and may use.
func registerIndexMetrics(registry *metrics.Metrics, worker *bitmapworker.Worker) {
	registry.RegisterGauge("muster_index_disk_bytes", "Bytes of index segments on this runner's disk.", func() float64 {
		usedBytes, _ := worker.Indexer.Segments.Usage()
		return float64(usedBytes)
	})
	registry.RegisterGauge("muster_index_disk_limit_bytes", "The limit on muster_index_disk_bytes, set by --index-size.", func() float64 {
		_, limitBytes := worker.Indexer.Segments.Usage()
		return float64(limitBytes)
	})
}
