package runner

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/sql/connpool"
)

// A signal wakes the claim loop. Notifications that arrive before the loop receives one are coalesced.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// runListener converts notifications into signals until ctx ends. While it is disconnected, the claim loop relies on
// [Config.PollInterval].
func (r *Runner) runListener(ctx context.Context, claimSignal, renewSignal signal) {
	for failureCount := 0; ; failureCount++ {
		err := r.listenUntilError(ctx, func(payload string) {
			failureCount = 0
			claimSignal.notify()
			if payload == stopPayload {
				renewSignal.notify()
			}
		})
		if ctx.Err() != nil {
			return
		}
		r.config.Logger.Warn("the LISTEN connection failed; polling until it is restored", "error", err)
		sleep(ctx, getReconnectDelay(failureCount))
	}
}

// stopPayload is the payload of a notification that some running task has lost its lease.
const stopPayload = "stop"

// listenUntilError calls notify for each notification on one connection, until that connection fails or ctx ends.
func (r *Runner) listenUntilError(ctx context.Context, notify func(payload string)) error {
	conn, isListening, err := connpool.Listen(ctx, r.pool, r.config.ListenPool, "tq", "")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	notify(stopPayload) // Notifications may have been missed while there was no connection.

	// At most a third of the lease, unless that is under 1 s, so that the queue's lock is released before leases expire.
	idleTimeout := min(max(r.config.Lease/3, time.Second), 10*time.Second)
	for {
		if !isListening {
			simulateNotifications(ctx, idleTimeout/4, notify)
		} else if err := receiveNotifications(ctx, conn, idleTimeout/4, notify); err != nil {
			return err
		}
		if err := r.terminateStalledSessions(ctx, conn, idleTimeout); err != nil {
			return err
		}
	}
}

// poolerPollInterval bounds the delay before a claim when a pooler prevents LISTEN.
const poolerPollInterval = 100 * time.Millisecond

// simulateNotifications calls notify with an empty payload every poolerPollInterval, for duration.
func simulateNotifications(ctx context.Context, duration time.Duration, notify func(payload string)) {
	for deadline := time.Now().Add(duration); ctx.Err() == nil && time.Now().Before(deadline); {
		sleep(ctx, poolerPollInterval)
		notify("")
	}
}

// receiveNotifications calls notify for each notification that arrives within duration.
func receiveNotifications(ctx context.Context, conn *pgx.Conn, duration time.Duration, notify func(payload string)) error {
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	for {
		notification, err := conn.WaitForNotification(ctx)
		switch {
		case notification != nil:
			notify(notification.Payload)
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		}
	}
}

// terminateStalledSessions terminates a session that holds the queue's lock and has been idle for idleTimeout, such as that
// of a runner whose host is down. The listener does this because its connection is the only one that never waits for the
// lock. The query also serves as a liveness check of that connection.
func (r *Runner) terminateStalledSessions(ctx context.Context, conn *pgx.Conn, idleTimeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.getQueryTimeout())
	defer cancel()
	var terminatedCount int
	if err := conn.QueryRow(ctx, "select tq.terminate_stalled_sessions($1)", idleTimeout).Scan(&terminatedCount); err != nil {
		return err
	}
	if terminatedCount > 0 {
		r.config.Logger.Warn("terminated an idle session that held the queue's lock", "idle_timeout", idleTimeout)
	}
	return nil
}
