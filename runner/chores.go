package runner

import (
	"context"
	"time"

	"github.com/muster-engine/muster/sql/connpool"
)

// leaseRenewalDelay is how long chores wait after an outage. Leases may have expired only because Postgres
// accepted no renewal, so every claim loop gets time to reconnect before the watchdog counts its attempts as failed.
const leaseRenewalDelay = maxReconnectDelay + 2*time.Second

// runChoreLoop runs the queue's periodic jobs (watchdog, schedules, retention) until ctx ends, and reconnects after errors.
// tq.run_chore decides which job is due.
func (r *Runner) runChoreLoop(ctx context.Context) {
	for {
		err := r.runChores(ctx)
		if ctx.Err() != nil {
			return
		}
		r.config.Logger.Warn("could not run the queue's chores", "error", err)
		for ctx.Err() == nil && r.checkWritable(ctx) != nil {
			sleep(ctx, time.Second)
		}
		sleep(ctx, leaseRenewalDelay)
	}
}

// runChores runs chores on one connection until the first error.
func (r *Runner) runChores(ctx context.Context) error {
	conn, err := connpool.Connect(ctx, r.pool)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for {
		var delay time.Duration
		if err := conn.QueryRow(ctx, "select tq.run_chore()").Scan(&delay); err != nil {
			return err
		}
		sleep(ctx, delay)
	}
}

// checkWritable uses a new connection, because those of the pool may be older than the outage, or all in use.
func (r *Runner) checkWritable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.getQueryTimeout())
	defer cancel()
	conn, err := connpool.Connect(ctx, r.pool)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return connpool.CheckWritable(ctx, conn)
}
