// Package tq_test tests schema tq and package runner on a real Postgres.
package tq_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type database interface {
	runner.DB
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// fixture is a test's own database, accessed through the pool or through one transaction.
type fixture struct {
	*testing.T
	db   database
	pool *pgxpool.Pool
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	f := connect(t, testenv.NewPostgres(t))
	f.exec("delete from tq.schedule") // the schedules of schema audience
	return f
}

func connect(t *testing.T, dsn string) fixture {
	config, err := pgxpool.ParseConfig(dsn)
	require.NoError(t, err)
	config.MaxConns = 16
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return fixture{t, pool, pool}
}

func (f fixture) tryExec(sql string, args ...any) error {
	_, err := f.db.Exec(f.Context(), sql, args...)
	return err
}

func (f fixture) exec(sql string, args ...any) {
	f.Helper()
	require.NoError(f, f.tryExec(sql, args...))
}

func queryValue[T any](f fixture, sql string, args ...any) T {
	f.Helper()
	var v T
	require.NoError(f, f.db.QueryRow(f.Context(), sql, args...).Scan(&v))
	return v
}

// beginTransaction returns a fixture that runs in a new transaction, and the function that commits it.
func (f fixture) beginTransaction() (fixture, func()) {
	tx, err := f.pool.Begin(f.Context())
	require.NoError(f, err)
	f.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return fixture{f.T, tx, f.pool}, func() { require.NoError(f, tx.Commit(f.Context())) }
}

// runOverlapping runs first in a transaction that stays open until second waits for one of its locks.
func (f fixture) runOverlapping(first, second func(fixture)) {
	f.Helper()
	tx, commit := f.beginTransaction()
	first(tx)
	var other sync.WaitGroup
	other.Go(func() { second(f) })
	f.waitUntil("select exists (select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock')")
	commit()
	other.Wait()
}

// waitUntil waits until a query of one boolean is true.
func (f fixture) waitUntil(sql string, args ...any) {
	f.Helper()
	testenv.WaitUntilQuery(f.T, f.db, sql, args...)
}

// advanceClock freezes the queue's clock at its current time plus interval.
func (f fixture) advanceClock(interval string) {
	f.exec("select tq.set_clock(tq.now() + $1::text::interval)", interval)
}

type spec = runner.Spec

// newTask returns a task of type x, which claim requests.
func newTask(name string, after ...string) spec { return spec{Name: name, Type: "x", After: after} }

// newSharedTask returns a task that shares its execution and result with all others of the same name.
func newSharedTask(name string, after ...string) spec {
	return spec{Name: name, Type: "x", After: after, Params: name, Share: time.Hour}
}

// newTasks returns n tasks named prefix1, prefix2 and so on.
func newTasks(prefix string, n int, queueName string) []spec {
	tasks := make([]spec, n)
	for i := range tasks {
		tasks[i] = spec{Name: fmt.Sprint(prefix, i+1), Type: "x", Queue: queueName}
	}
	return tasks
}

func (f fixture) submit(tasks ...spec) int64 {
	f.Helper()
	return f.submitAs(runner.Process{Type: "test"}, tasks...)
}

func (f fixture) submitAs(p runner.Process, tasks ...spec) int64 {
	f.Helper()
	p.Tasks = tasks
	id, err := runner.Submit(f.Context(), f.db, p)
	require.NoError(f, err)
	return id
}

type claimedTask struct {
	ID        int64
	Attempt   int
	Name      string
	ProcessID int64
	Inputs    string
}

func (f fixture) claim(n int) []claimedTask {
	f.Helper()
	rows, _ := f.db.Query(f.Context(),
		"select task_id, attempt, name, process_id, inputs::text from tq.claim('test', '{x,y,z}', $1)", n)
	tasks, err := pgx.CollectRows(rows, pgx.RowToStructByPos[claimedTask])
	require.NoError(f, err)
	return tasks
}

// claimOnly claims, and requires that the named task is the only claimable one.
func (f fixture) claimOnly(name string) claimedTask {
	f.Helper()
	tasks := f.claim(100)
	require.Equal(f, []string{name}, listNames(tasks))
	return tasks[0]
}

// complete gives each task its name as its result, and returns how many it completed.
func (f fixture) complete(tasks ...claimedTask) int {
	f.Helper()
	ids, attempts := []int64{}, []int{}
	for _, t := range tasks {
		ids, attempts = append(ids, t.ID), append(attempts, t.Attempt)
	}
	return queryValue[int](f, "select tq.complete($1, $2, array(select to_jsonb(unnest($3::text[]))))", ids, attempts, listNames(tasks))
}

func (f fixture) fail(t claimedTask, permanent bool) bool {
	f.Helper()
	return queryValue[bool](f, "select tq.fail($1, $2, $3, $4)", t.ID, t.Attempt, t.Name+" failed", permanent)
}

func (f fixture) addParents(t claimedTask, parents ...spec) bool {
	f.Helper()
	encoded, err := json.Marshal(parents)
	require.NoError(f, err)
	return queryValue[bool](f, "select tq.add_parents($1, $2, $3)", t.ID, t.Attempt, encoded)
}

func (f fixture) cancel(processID int64) {
	f.Helper()
	require.NoError(f, runner.Cancel(f.Context(), f.db, processID))
}

// drain claims and completes n tasks at a time until none is left, and returns their names in order.
func (f fixture) drain(n int) (order []string) {
	f.Helper()
	for tasks := f.claim(n); len(tasks) > 0; tasks = f.claim(n) {
		f.complete(tasks...)
		order = append(order, listNames(tasks)...)
	}
	return order
}

func (f fixture) getStatus(processID int64) string {
	f.Helper()
	return queryValue[string](f, "select status from tq.process where id = $1", processID)
}

// getTaskStatuses returns the statuses of a process's tasks, as in "a:READY b:NEW".
func (f fixture) getTaskStatuses(processID int64) string {
	f.Helper()
	return queryValue[string](f, "select string_agg(name || ':' || status, ' ' order by id) from tq.task where process_id = $1", processID)
}

func (f fixture) waitForProcess(processID int64) error {
	ctx, cancel := context.WithTimeout(f.Context(), testenv.Timeout)
	defer cancel()
	return runner.Wait(ctx, f.db, processID)
}

// requireIdle requires that every process has finished and the working tables are empty.
func (f fixture) requireIdle() {
	f.Helper()
	for _, rows := range []string{
		"process where date_finished is null", "task where date_finished is null", "share where date_finished is null",
		"ready_queue_entry", "ready_queue_overflow", "lease", "timer", "follower", "counted_process",
	} {
		require.Zero(f, queryValue[int](f, "select count(*) from tq."+rows), "rows in tq.%s", rows)
	}
}

func listNames(tasks []claimedTask) []string {
	result := []string{}
	for _, t := range tasks {
		result = append(result, t.Name)
	}
	return result
}

// startRunner starts a runner with a handler for type x. stop stops it and returns the error of Run.
func (f fixture) startRunner(config runner.Config, handler runner.Handler) (stop func() error) {
	config.Logger = slog.New(slog.DiscardHandler)
	r := runner.New(f.pool, config)
	r.HandleRaw("x", handler)
	ctx, cancel := context.WithCancel(f.Context())
	runResult := make(chan error, 1)
	go func() { runResult <- r.Run(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-runResult })
	f.Cleanup(func() { _ = stop() })
	return stop
}

func noopHandler(context.Context, *runner.Task) (json.RawMessage, error) { return nil, nil }

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(testenv.Timeout):
		require.FailNow(t, "timeout: the channel received no value")
		panic("unreachable")
	}
}
