package client

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Run executes submitSQL, which must return a process id, and waits for that process. If ctx ends first, it cancels
// the process.
func Run(ctx context.Context, pg *pgxpool.Pool, submitSQL string, args ...any) (processID int64, err error) {
	if processID, err = Submit(ctx, pg, submitSQL, args...); err != nil {
		return 0, err
	}
	if err = Wait(ctx, pg, processID); err != nil && ctx.Err() != nil {
		Cancel(ctx, pg, processID)
	}
	return processID, err
}

// cancellationGracePeriod is how long the statements of Submit and Cancel may run after their context has ended.
const cancellationGracePeriod = 5 * time.Second

// Submit executes submitSQL, which must return a process id. The statement may outlive ctx by cancellationGracePeriod:
// an interrupted statement can still commit, and the caller would have no id to cancel.
func Submit(ctx context.Context, pg *pgxpool.Pool, submitSQL string, args ...any) (processID int64, err error) {
	err = pg.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		detachedCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(cancellationGracePeriod, cancel) })()
		return conn.QueryRow(detachedCtx, submitSQL, args...).Scan(&processID)
	})
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	return processID, err
}

// Cancel cancels a process whose result is no longer needed. It works even if ctx has ended.
func Cancel(ctx context.Context, pg *pgxpool.Pool, processID int64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancellationGracePeriod)
	defer cancel()
	_, _ = pg.Exec(ctx, "select tq.cancel($1)", processID) // on failure the process merely runs to completion
}

// Wait polls until the process completes, and returns its error if it failed. It is tq.wait without a timeout, and
// releases its connection between polls, so that waiters cannot exhaust the pool.
func Wait(ctx context.Context, pg *pgxpool.Pool, processID int64) error {
	for startTime := time.Now(); ; {
		var completed bool
		if err := pg.QueryRow(ctx, "select tq.has_completed($1, null, null)", processID).Scan(&completed); err != nil || completed {
			return err
		}
		select {
		case <-time.After(GetPollInterval(time.Since(startTime))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// GetPollInterval returns the delay before the next poll: 250 µs plus 2% of elapsed, at most 100 ms, as in tq.wait.
func GetPollInterval(elapsed time.Duration) time.Duration {
	return min(250*time.Microsecond+elapsed/50, 100*time.Millisecond)
}
