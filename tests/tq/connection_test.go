package tq_test

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/sql/connpool"
	"github.com/muster-engine/muster/tests/testenv"
)

// createSerializableDatabase returns the URL of an empty database whose default isolation level is serializable.
func createSerializableDatabase(t *testing.T) string {
	dsn := testenv.NewEmptyPostgres(t)
	testenv.SetDatabaseDefault(t, dsn, "default_transaction_isolation", "serializable")
	return dsn
}

func openConfiguredPool(t *testing.T, dsn string) fixture {
	config, err := pgxpool.ParseConfig(dsn)
	require.NoError(t, err)
	connpool.Configure(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return fixture{t, pool, pool}
}

func TestRunner_SetsItsIsolationLevelOnACallersPool(t *testing.T) {
	for name, isPooled := range map[string]bool{"direct": false, "pgbouncer": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directDSN := createSerializableDatabase(t)
			dsn := directDSN
			if isPooled {
				dsn = testenv.StartPgBouncer(t, directDSN)
			}
			direct, caller := connect(t, directDSN), connect(t, dsn)
			var migrations errgroup.Group
			for range 3 {
				migrations.Go(func() error {
					return caller.pool.AcquireFunc(t.Context(), func(conn *pgxpool.Conn) error { return sql.MigrateQueue(t.Context(), conn.Conn()) })
				})
			}
			require.NoError(t, migrations.Wait())

			caller.startRunner(runner.Config{}, func(_ context.Context, task *runner.Task) (json.RawMessage, error) {
				if task.Attempt == 1 {
					return nil, runner.Snooze(0)
				}
				return nil, nil
			})
			require.NoError(t, direct.waitForProcess(direct.submit(newTask("a"), newSharedTask("b", "a"))))
			unhandledID := direct.submit(spec{Name: "a", Type: "unhandled"})
			caller.cancel(unhandledID)
			assert.Equal(t, "CANCELLED", direct.getStatus(unhandledID))
			direct.waitUntil("select every(isfinite(date_due) and last_error is null) from tq.chore")
			assert.Zero(t, queryValue[int](direct, `select count(*) from pg_locks
				where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())`))
			for range 10 {
				assert.Equal(t, "serializable 0", queryValue[string](caller,
					"select current_setting('transaction_isolation') || ' ' || count(*) from pg_listening_channels()", pgx.QueryExecModeExec))
			}
		})
	}
}

func TestConfigure_RunsEveryKindOfStatementAtReadCommitted(t *testing.T) {
	t.Parallel()
	directDSN := createSerializableDatabase(t)
	pooledDSN := testenv.StartPgBouncer(t, directDSN)
	connect(t, directDSN).exec(`create table levels (level text default current_setting('transaction_isolation'), payload jsonb);
		create procedure commit_twice(n int) language plpgsql as 'begin commit; commit; end'`)
	type payload struct{ Name string }
	for _, dsn := range []string{
		directDSN, pooledDSN, pooledDSN + "&default_query_exec_mode=exec", pooledDSN + "&default_query_exec_mode=simple_protocol",
	} {
		f := openConfiguredPool(t, dsn)
		const insert = "insert into levels (payload) values ($1)"
		f.exec("truncate levels")
		f.exec("insert into levels default values")
		f.exec(insert, payload{"extended protocol"})
		require.Error(t, f.tryExec("select 1 / $1", 0))
		require.Error(t, f.tryExec("not sql"))
		require.NoError(t, f.pool.Ping(t.Context()))
		f.exec("call commit_twice($1)", 1)
		f.exec("call commit_twice(1)")
		var batch pgx.Batch
		batch.Queue(insert, payload{"batch"})
		batch.Queue(insert, payload{"batch"})
		require.NoError(t, f.pool.SendBatch(t.Context(), &batch).Close())
		tx, commit := f.beginTransaction()
		tx.exec(insert, payload{"transaction"})
		commit()
		assert.Equal(t, map[string]int{"read committed": 5},
			queryValue[map[string]int](f, "select jsonb_object_agg(level, n) from (select level, count(*) n from levels group by 1) counts"), dsn)
		assert.Len(t, queryValue[string](f, "select repeat('x', 1000000)"), 1_000_000)

		require.NoError(t, pgx.BeginTxFunc(t.Context(), f.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			assert.Equal(t, "repeatable read", queryValue[string](fixture{t, tx, f.pool}, "show transaction_isolation"))
			return nil
		}))
		assert.Equal(t, dsn == directDSN, queryValue[bool](f, "select exists (select from pg_prepared_statements)"), dsn)
	}
}

func TestConfigure_ReplacesReadOnlyConnections(t *testing.T) {
	for name, isPooled := range map[string]bool{"direct": false, "pgbouncer": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directDSN := testenv.NewEmptyPostgres(t)
			testenv.SetDatabaseDefault(t, directDSN, "default_transaction_read_only", "on")
			dsn := directDSN
			if isPooled {
				dsn = testenv.StartPgBouncer(t, directDSN)
			}
			f := openConfiguredPool(t, dsn)
			require.ErrorIs(t, connpool.CheckWritable(t.Context(), f.pool), connpool.ErrReadOnly)
			require.True(t, connpool.IsReadOnlyError(f.tryExec("create table t ()")))
			require.Equal(t, 1, queryValue[int](f, "select 1"))

			testenv.SetDatabaseDefault(t, directDSN, "default_transaction_read_only", "off")
			testenv.WaitUntil(t, func(c *assert.CollectT) {
				if isPooled {
					assert.NoError(c, connpool.CheckWritable(t.Context(), f.pool))
				} else {
					assert.Equal(c, "off", queryValue[string](f, "show transaction_read_only"))
				}
			})
			f.exec("create table t ()")
		})
	}
}

func TestRunner_KeepsAttemptsWhenLeasesExpireWhileReadOnly(t *testing.T) {
	f := newFixture(t)
	dsn := f.pool.Config().ConnString()
	f.exec("update tq.setting set attempts = 1; update tq.chore set period = '100 ms' where name = 'watchdog'")
	started, leaseLost := make(chan struct{}), make(chan struct{})
	connect(t, dsn).startRunner(runner.Config{Lease: 3 * time.Second}, func(ctx context.Context, task *runner.Task) (json.RawMessage, error) {
		if task.Attempt > 1 {
			return nil, nil
		}
		close(started)
		<-ctx.Done()
		close(leaseLost)
		return nil, ctx.Err()
	})
	id := f.submit(newTask("a"))
	receive(t, started)

	testenv.SetDatabaseDefault(t, dsn, "default_transaction_read_only", "on")
	testenv.TerminateConnections(t, dsn)
	receive(t, leaseLost)
	testenv.SetDatabaseDefault(t, dsn, "default_transaction_read_only", "off")

	f = connect(t, dsn)
	require.NoError(t, f.waitForProcess(id))
	assert.Zero(t, queryValue[int](f, "select sum(failures) from tq.task_record"))
}

func TestRunner_ListensThroughListenPoolBehindAPooler(t *testing.T) {
	direct := newFixture(t)
	direct.connectThroughPgBouncer().startRunner(runner.Config{PollInterval: time.Hour, ListenPool: direct.pool}, noopHandler)
	direct.waitUntil("select exists (select from tq.runner)")
	for range 3 {
		require.NoError(t, direct.waitForProcess(direct.submit(newTask("a"))))
	}
}

func TestCompact_WorksOnPublishedTables(t *testing.T) {
	f := newFixture(t)
	f.exec("create publication p for all tables")
	id := f.submit(newTasks("t", 100, "")...)
	running := f.claim(10)
	f.waitUntil("select pg_stat_force_next_flush() is not null and tq.compact(0) > 0")
	require.Equal(t, 10, f.complete(running...))
	require.Len(t, f.drain(7), 90)
	require.Equal(t, "COMPLETED", f.getStatus(id))
}

func TestCheckHealth_ReportsStalledSlots(t *testing.T) {
	f := newFixture(t)
	r := runner.New(f.pool, runner.Config{Concurrency: 2, Lease: time.Second, SkipChores: true})
	var isStalled atomic.Bool
	isStalled.Store(true)
	r.HandleRaw("x", func(context.Context, *runner.Task) (json.RawMessage, error) {
		for isStalled.Load() && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return nil, nil
	})
	var group errgroup.Group
	group.Go(func() error { return r.Run(t.Context()) })
	t.Cleanup(func() { require.NoError(t, group.Wait()) })

	f.submit(newTasks("t", 3, "")...)
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.ErrorIs(c, r.CheckHealth(), runner.ErrSlotsStalled) })
	isStalled.Store(false)
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.NoError(c, r.CheckHealth()) })
}

func TestFindFaults_ReportsOnlyTasksThatCouldStart(t *testing.T) {
	f := newFixture(t)
	findFaults := func() string {
		return queryValue[string](f, "select coalesce(string_agg(detail, '; '), '') from tq.find_faults()")
	}
	f.advanceClock("0")
	f.submit(newTasks("t", 5, "heavy")...)
	assert.Empty(t, findFaults())

	f.advanceClock("2 minutes")
	assert.Contains(t, findFaults(), "start a runner that handles that type")
	assert.Zero(t, queryValue[int](f, "select count(*) from tq.find_faults('{other}')"))
	f.exec("select tq.pause('heavy')")
	assert.Empty(t, findFaults(), "a paused queue")

	f.exec("update tq.queue set is_paused = false; select tq.register_runner('busy', '{x}'), tq.claim('busy', '{x}', 1, '1 hour')")
	assert.Empty(t, findFaults(), "a backlog that is being served")
	f.advanceClock("2 minutes")
	assert.Contains(t, findFaults(), "stalled: busy (1 running)")

	f.exec("select tq.claim('busy', '{x}', 2, '1 hour')")
	f.advanceClock("2 minutes")
	assert.Empty(t, findFaults(), "a queue at its limit")
}
