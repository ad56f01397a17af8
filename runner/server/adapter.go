package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/task"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql/connpool"
)

// adapter converts the bitmap worker's handlers to the runner's, so that neither package imports the other.
type adapter struct {
	store  *clickhouse.Store
	policy *schedulingPolicy
	log    *slog.Logger
}

// schedulingPolicy is the runner's copy of what Postgres says about scheduling tasks.
type schedulingPolicy struct {
	// specsByType holds audience.task_type, which only a migration changes.
	specsByType map[string]runner.Spec
	// outageRetryDelay is that column of audience.settings as last read, for use while Postgres is unavailable.
	outageRetryDelay atomic.Pointer[time.Duration]
}

func readSchedulingPolicy(ctx context.Context, st *clickhouse.Store) (*schedulingPolicy, error) {
	policy := &schedulingPolicy{specsByType: map[string]runner.Spec{}}
	var spec runner.Spec
	rows, _ := st.PG.Query(ctx, "select type, queue, coalesce(share, '0') from audience.task_type")
	_, err := pgx.ForEachRow(rows, []any{&spec.Type, &spec.Queue, &spec.Share}, func() error {
		policy.specsByType[spec.Type] = spec
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read audience.task_type: %w", err)
	}
	var retryDelay time.Duration
	if err := st.PG.QueryRow(ctx, "select outage_retry_delay from audience.settings").Scan(&retryDelay); err != nil {
		return nil, fmt.Errorf("read outage_retry_delay: %w", err)
	}
	policy.outageRetryDelay.Store(&retryDelay)
	return policy, nil
}

// adapt wraps handler, and converts its errors to those by which the runner suspends, snoozes or fails a task.
func (a adapter) adapt(handler task.Handler) func(context.Context, *runner.Task, json.RawMessage) (any, error) {
	return func(ctx context.Context, t *runner.Task, params json.RawMessage) (any, error) {
		result, err := handler(ctx, &task.Task{
			ID: t.ID, ProcessID: t.ProcessID, Attempt: t.Attempt, Params: params, Inputs: t.Inputs, DoNotCache: t.DoNotCache,
		})
		switch wait, isWaiting := errors.AsType[*task.WaitError](err); {
		case err == nil:
			return result, nil
		case isWaiting:
			return nil, a.newWaitError(wait.Parents)
		case failure.IsPermanent(err) && !connpool.IsReadOnlyError(err):
			return nil, runner.Permanent(err)
		default:
			return nil, a.handleFailure(ctx, t.ID, err)
		}
	}
}

func (a adapter) newWaitError(parents []task.Parent) error {
	specs := make([]runner.Spec, len(parents))
	for i, parent := range parents {
		specs[i] = a.policy.specsByType[parent.Type]
		specs[i].Name, specs[i].Params = parent.Name, parent.Params
	}
	return runner.WaitFor(specs...)
}
