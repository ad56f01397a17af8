package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/muster-engine/muster/bitmapworker/client"
)

// RunProcess runs the statement submit and waits for the process that it returns. If the wait fails, it cancels the process.
func (s *Server) RunProcess(ctx context.Context, submit string, args ...any) (processID int64, err error) {
	if processID, err = s.submitProcess(ctx, submit, args...); err != nil {
		return 0, err
	}
	if err = s.WaitForProcess(ctx, processID); err != nil {
		client.Cancel(ctx, s.Store.PG, processID)
	}
	return processID, err
}

// submitProcess runs statement, a SELECT with no FROM clause that submits a process, on behalf of the request's token.
func (s *Server) submitProcess(ctx context.Context, statement string, args ...any) (processID int64, err error) {
	args = append(slices.Clip(args), getTokenName(ctx))
	return client.Submit(ctx, s.Store.PG, fmt.Sprintf("%s from set_config('tq.on_behalf_of', $%d, true)", statement, len(args)), args...)
}

// outageRetryDelay is the delay before a wait is resumed after a transient error of Postgres.
const outageRetryDelay = 100 * time.Millisecond

// WaitForProcess is [client.Wait] on s.pollPool. It continues through an outage of Postgres until ctx ends,
// and fails with status 503 when the server stops.
func (s *Server) WaitForProcess(ctx context.Context, processID int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.serveContext, func() {
		cancel(NewProblem(http.StatusServiceUnavailable, "the server is stopping", "Try again."))
	})()
	for {
		if err := client.Wait(ctx, s.pollPool, processID); err == nil || ctx.Err() == nil && !isTransientError(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(outageRetryDelay):
		}
	}
}

// isTransientError reports whether err, the result of a query, shows only that Postgres is unavailable.
func isTransientError(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return !ok || hasErrorType[*pgconn.ConnectError](err) || getHTTPStatus(pgErr.Code) == http.StatusServiceUnavailable
}
