package tq_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/tests/testenv"
)

const fromListeners = "from pg_stat_activity where datname = current_database() and query ~ '^(listen|select tq.terminate_stalled_sessions)'"

func TestRunner_ListensAgainAfterConnectionLoss(t *testing.T) {
	f := newFixture(t)
	started, proceed := make(chan struct{}, 2), make(chan struct{})
	f.startRunner(notifyOnlyConfig, func(context.Context, *runner.Task) (json.RawMessage, error) {
		started <- struct{}{}
		<-proceed
		return nil, nil
	})
	f.waitUntil("select exists (select " + fromListeners + ")")
	id := f.submit(newTask("a"))
	receive(t, started)

	f.exec(`select pg_terminate_backend(pid, 60000) from pg_stat_activity
		where datname = current_database() and pid <> pg_backend_pid() and query ~ '^listen|tq.terminate_stalled_sessions|tq.exchange|tq.heartbeat'`)
	close(proceed)
	require.NoError(t, f.waitForProcess(id))
	require.Equal(t, 1, queryValue[int](f, "select attempt from tq.task"))
	f.waitUntil("select exists (select " + fromListeners + ")")
	require.NoError(t, f.waitForProcess(f.submit(newTask("b"))))
}

func TestRunner_ReconnectsWhilePoolIsExhausted(t *testing.T) {
	f := newFixture(t)
	config := f.pool.Config()
	config.MaxConns, config.ConnConfig.RuntimeParams["application_name"] = 1, "runner"
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	block, started, causes := newBlockingHandler()
	fixture{t, pool, pool}.startRunner(notifyOnlyConfig, func(ctx context.Context, task *runner.Task) (json.RawMessage, error) {
		return nil, pgx.BeginFunc(ctx, pool, func(pgx.Tx) error {
			_, err := block(ctx, task)
			return err
		})
	})
	id := f.submit(newTask("a"))
	receive(t, started)

	f.exec(`select pg_terminate_backend(pid, 60000) from pg_stat_activity
		where datname = current_database() and application_name = 'runner' and query <> 'begin'`)
	f.cancel(id)
	require.ErrorIs(t, receive(t, causes), runner.ErrTaskLost)
}

// connectThroughPgBouncer returns a fixture that connects through a pooler in transaction mode.
func (f fixture) connectThroughPgBouncer() fixture {
	return connect(f.T, testenv.StartPgBouncer(f.T, f.pool.Config().ConnString())+"&default_query_exec_mode=exec")
}

func TestRunner_WorksBehindPgBouncer(t *testing.T) {
	f := newFixture(t).connectThroughPgBouncer()
	f.startRunner(runner.Config{PollInterval: 20 * time.Millisecond}, func(_ context.Context, t *runner.Task) (json.RawMessage, error) {
		if t.Name == "a" && len(t.Inputs) == 0 {
			return nil, runner.WaitFor(newTask("p"))
		}
		return json.RawMessage(`{"ok": true}`), nil
	})
	for range 3 {
		require.NoError(t, f.waitForProcess(f.submit(newTask("a"), newSharedTask("b", "a"))))
	}
	f.requireIdle()
}

func TestNotify_SendsOneEmptyPayloadPerTransaction(t *testing.T) {
	f := newFixture(t)
	listener, err := pgx.ConnectConfig(t.Context(), f.pool.Config().ConnConfig)
	require.NoError(t, err)
	defer func() { _ = listener.Close(t.Context()) }()
	_, err = listener.Exec(t.Context(), "listen tq")
	require.NoError(t, err)
	readNotifications := func() (payloads []string) {
		f.exec("notify tq, 'end'")
		for {
			n, err := listener.WaitForNotification(t.Context())
			require.NoError(t, err)
			if n.Payload == "end" {
				return payloads
			}
			payloads = append(payloads, n.Payload)
		}
	}

	graph := newTasks("child", 10_000, "")
	for i := range graph {
		graph[i].After = []string{"root"}
	}
	f.submit(append(graph, newTask("root"))...)
	root := f.claimOnly("root")
	require.Equal(t, []string{""}, readNotifications())
	f.complete(root)
	require.Equal(t, []string{""}, readNotifications())

	var submitters sync.WaitGroup
	for range 8 {
		submitters.Go(func() { f.exec("select tq.submit('test', $1) from generate_series(1, 20)", []spec{newTask("a")}) })
	}
	submitters.Wait()
	require.Len(t, readNotifications(), 8)
}

func TestRunner_SurvivesMigrationAndStopsOnNewerSchema(t *testing.T) {
	f := newFixture(t)
	r := runner.New(f.pool, runner.Config{Lease: 300 * time.Millisecond, SkipChores: true})
	r.HandleRaw("x", noopHandler)
	runResult := make(chan error)
	go func() { runResult <- r.Run(t.Context()) }()

	f.submitMany("test", 500, newTask("a"), newTask("b", "a"))
	f.waitUntil("select exists (select from tq.process where status <> 'NEW')")
	// Like a migration, this transaction alters a table and replaces every function.
	migration, commit := f.beginTransaction()
	migration.exec("select tq.lock_engine()")
	migration.exec("alter table tq.task_record add column added_by_a_migration int")
	for _, definition := range queryValue[[]string](migration,
		"select array_agg(pg_get_functiondef(oid)) from pg_proc where pronamespace = 'tq'::regnamespace") {
		migration.exec(definition)
	}
	commit()
	f.waitUntil("select every(status = 'COMPLETED') from tq.process")

	newer := queryValue[int](f, "update tq.schema_version set version = version + 1 returning version")
	require.ErrorContains(t, receive(t, runResult), fmt.Sprintf("schema tq is at version %d", newer))
}

func TestRunner_AbandonsTasksAfterPostgresCrash(t *testing.T) {
	t.Parallel()
	server, err := embedded.NewPostgres(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, server.Start(t.Context()))
	t.Cleanup(server.Stop)
	f := connect(t, server.DSN())
	require.NoError(t, f.pool.AcquireFunc(t.Context(), func(conn *pgxpool.Conn) error {
		return sql.MigrateQueue(t.Context(), conn.Conn())
	}))

	var first sync.Once
	started, cause := make(chan struct{}), make(chan error, 1)
	f.startRunner(runner.Config{Lease: time.Hour, SkipChores: true}, func(ctx context.Context, _ *runner.Task) (json.RawMessage, error) {
		result := `"after the crash"`
		first.Do(func() {
			close(started)
			<-ctx.Done()
			cause <- context.Cause(ctx)
			result = `"before the crash"`
		})
		return json.RawMessage(result), nil
	})
	id := f.submit(spec{Name: "a", Type: "x", TimeLimit: 24 * time.Hour})
	receive(t, started)
	server.Kill()
	require.NoError(t, server.Start(t.Context()))
	require.ErrorIs(t, receive(t, cause), runner.ErrTaskLost)

	f.pool.Reset()
	f.advanceClock("2 hours") // The claim may have been flushed to disk, in which case its lease must expire.
	f.exec("select tq.watchdog()")
	require.NoError(t, f.waitForProcess(id))
	require.Equal(t, "after the crash", queryValue[string](f, "select result #>> '{}' from tq.task"))
}
