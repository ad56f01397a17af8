package server

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql/connpool"
)

// failureAction is a value of the enum audience.failure_action.
type failureAction string

const (
	actionSnooze      failureAction = "snooze"
	actionFailAttempt failureAction = "fail_attempt"
)

// decisionTimeout bounds the call of audience.decide_failure, which may go to an unresponsive Postgres.
const decisionTimeout = 5 * time.Second

// handleFailure returns the error to report for an attempt that failed with cause: cause itself, or a [runner.Snooze].
// It never waits for a server, so an outage occupies no slot.
func (a adapter) handleFailure(ctx context.Context, taskID int64, cause error) error {
	if connpool.IsReadOnlyError(cause) {
		// The claim loop reports this once Postgres is writable. The check discards a pooler's read-only backend.
		_ = connpool.CheckWritable(ctx, a.store.PG)
		a.log.WarnContext(ctx, "task snoozed: Postgres is read-only", "task", taskID, "error", cause.Error())
		return runner.Snooze(*a.policy.outageRetryDelay.Load())
	}
	if ctx.Err() != nil || a.decideFailure(ctx, taskID, isConnectError(cause)) == actionFailAttempt {
		return cause
	}
	a.log.WarnContext(ctx, "task snoozed: cannot connect to a server", "task", taskID, "error", cause.Error())
	return runner.Snooze(*a.policy.outageRetryDelay.Load())
}

// decideFailure calls audience.decide_failure. If that fails, it returns what the function decides at the start of an outage.
func (a adapter) decideFailure(ctx context.Context, taskID int64, isConnectError bool) failureAction {
	ctx, cancel := context.WithTimeout(ctx, decisionTimeout)
	defer cancel()
	var (
		action     failureAction
		retryDelay time.Duration
	)
	err := a.store.PG.QueryRow(ctx, "select next_action, retry_delay from audience.decide_failure($1, $2)", taskID, isConnectError).
		Scan(&action, &retryDelay)
	if err == nil {
		a.policy.outageRetryDelay.Store(&retryDelay)
		return action
	}
	// After a restart of Postgres every pooled connection is dead, and each would cost a task another attempt.
	a.store.PG.Reset()
	if isConnectError {
		return actionSnooze
	}
	return actionFailAttempt
}

// isConnectError reports whether err is a failure to connect to either server, so that no statement was sent.
func isConnectError(err error) bool {
	_, isPostgres := errors.AsType[*pgconn.ConnectError](err)
	return isPostgres || errors.Is(err, clickhouse.ErrConnect)
}
