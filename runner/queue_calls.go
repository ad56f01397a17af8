package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// This file has the claim loop's calls to schema tq. Each is fenced by attempt, so it is safe to retry. Each also calls
// tq.check_in, which fails with codeUnknownRunner if Postgres has crashed since the runner registered.

const codeUnknownRunner = "TQ001"

// exchangeTasks completes the attempts in l.finished and claims up to freeSlots tasks, in one round trip. It caps time
// limits at 100 years, because a time.Duration overflows at 292.
func (l *claimLoop) exchangeTasks(ctx context.Context, freeSlots int) ([]*attempt, error) {
	var (
		ids         = make([]int64, len(l.finished))
		attempts    = make([]int, len(l.finished))
		results     = make([]*string, len(l.finished))
		uncachedIDs []int64
	)
	for i, a := range l.finished {
		ids[i], attempts[i] = a.task.ID, a.task.Attempt
		if len(a.result) > 0 {
			results[i] = new(string(a.result))
		}
		if a.task.isUncached.Load() {
			uncachedIDs = append(uncachedIDs, a.task.ID)
		}
	}
	rows, _ := l.conn.Query(ctx, `
		select task_id, attempt, type, params, inputs, process_id, name, least(time_limit, '100 years')
		from tq.exchange($1, $2, $3, $4::text[]::jsonb[], $5, $6, $7, $8)`,
		l.name, ids, attempts, results, uncachedIDs, l.taskTypes, freeSlots, l.config.Lease)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*attempt, error) {
		a := &attempt{}
		t := &a.task
		return a, row.Scan(&t.ID, &t.Attempt, &t.Type, (*[]byte)(&t.Params), &a.inputs, &t.ProcessID, &t.Name, &a.timeLimit)
	})
}

// sendHeartbeat extends the leases of l.leased and returns the fences of the attempts that no longer have one.
func (l *claimLoop) sendHeartbeat(ctx context.Context) (lost []fence, err error) {
	var (
		ids      []int64
		attempts []int
	)
	for f := range l.leased {
		ids, attempts = append(ids, f.taskID), append(attempts, f.attempt)
	}
	batch := l.newBatch()
	batch.Queue("select task_id, attempt from tq.heartbeat($1, $2, $3)", ids, attempts, l.config.Lease).
		Query(func(rows pgx.Rows) error {
			var f fence
			_, err := pgx.ForEachRow(rows, []any{&f.taskID, &f.attempt}, func() error {
				lost = append(lost, f)
				return nil
			})
			return err
		})
	err = l.conn.SendBatch(ctx, batch).Close()
	return lost, err
}

// reportErrors reports the attempts in l.finished that returned an error, and removes them. The successful ones remain.
func (l *claimLoop) reportErrors(ctx context.Context) error {
	var attemptsWithError []*attempt
	for _, a := range l.finished {
		if a.err != nil {
			attemptsWithError = append(attemptsWithError, a)
		}
	}
	if len(attemptsWithError) == 0 {
		return nil
	}
	err := l.sendReports(ctx, attemptsWithError...)
	if isDataError(err) {
		err = l.reportIndividually(ctx, attemptsWithError)
	}
	if err != nil {
		return err
	}
	for _, a := range attemptsWithError {
		delete(l.leased, a.getFence())
	}
	l.finished = slices.DeleteFunc(l.finished, func(a *attempt) bool { return a.err != nil })
	return nil
}

// reportIndividually sends one report per transaction. If Postgres rejects a report, for example because the new parents
// form a cycle, that attempt fails permanently.
func (l *claimLoop) reportIndividually(ctx context.Context, attempts []*attempt) error {
	for _, a := range attempts {
		err := l.sendReports(ctx, a)
		if isDataError(err) {
			a.err = Permanent(fmt.Errorf("the queue rejected the handler's report: %w", err))
			err = l.sendReports(ctx, a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *claimLoop) sendReports(ctx context.Context, attempts ...*attempt) error {
	batch := l.newBatch()
	for _, a := range attempts {
		l.queueReport(batch, a)
	}
	return l.conn.SendBatch(ctx, batch).Close()
}

// queueReport adds to batch the call that a.err stands for: a snooze, new parents or a failure.
func (l *claimLoop) queueReport(batch *pgx.Batch, a *attempt) {
	t := &a.task
	if snooze, ok := errors.AsType[*snoozeError](a.err); ok {
		batch.Queue("select tq.release($1, $2, $3)", t.ID, t.Attempt, snooze.delay)
		return
	}
	if wait, ok := errors.AsType[*waitError](a.err); ok {
		parents, err := json.Marshal(wait.parents)
		if err == nil {
			if t.isUncached.Load() {
				batch.Queue("select tq.forget(task_id => $1)", t.ID)
			}
			batch.Queue("select tq.add_parents($1, $2, $3)", t.ID, t.Attempt, string(parents))
			return
		}
		a.err = Permanent(fmt.Errorf("encode the parents: %w", err))
	}
	_, isPermanent := errors.AsType[*permanentError](a.err)
	l.config.Logger.Warn("attempt failed", "task", t.ID, "type", t.Type, "attempt", t.Attempt, "error", a.err)
	batch.Queue("select tq.fail($1, $2, $3, $4, $5)",
		t.ID, t.Attempt, sanitizeText(a.err.Error()), isPermanent, errors.Is(a.err, ErrTimeLimit))
}

// failInvalidResults fails each attempt whose result Postgres cannot store as jsonb, so that it does not block the rest of
// its batch. It reports whether there was one.
func (l *claimLoop) failInvalidResults(ctx context.Context) (found bool) {
	for _, a := range l.finished {
		if len(a.result) == 0 {
			continue
		}
		if _, err := l.conn.Exec(ctx, "select $1::text::jsonb is null", string(a.result)); isDataError(err) {
			a.err, found = Permanent(fmt.Errorf("store the result: %w", err)), true
		}
	}
	return found
}

// newBatch returns a batch that starts with tq.check_in. pgx sends a batch as one transaction.
func (l *claimLoop) newBatch() *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue("select tq.check_in($1)", l.name)
	return batch
}

// sanitizeText replaces NUL and invalid UTF-8, which Postgres does not allow in text, with U+FFFD.
func sanitizeText(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}

// isDataError reports whether Postgres rejected a value as malformed (SQLSTATE class 22) or too large (class 54).
func isDataError(err error) bool { return hasSQLStatePrefix(err, "22") || hasSQLStatePrefix(err, "54") }

func hasSQLStatePrefix(err error, prefix string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(pgErr.Code, prefix)
}
