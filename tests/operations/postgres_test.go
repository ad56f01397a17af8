package operations_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	feed "github.com/muster-engine/muster/runner/feed/client"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// Each database has a publication of all tables before its first migration.
func TestCommands_WorkWithStrictIsolationAndPoolers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, isolation, parameters string
		isPooled, hasListenAddress  bool
	}{
		{name: "direct", isolation: "serializable"},
		{name: "pgbouncer", isolation: "repeatable read", isPooled: true},
		{name: "pgbouncer_exec_mode", isolation: "serializable", parameters: "&default_query_exec_mode=exec", isPooled: true, hasListenAddress: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			directDSN := testenv.NewEmptyPostgres(t)
			execStatements(t, connect(t, directDSN), "create publication p for all tables")
			testenv.SetDatabaseDefault(t, directDSN, "default_transaction_isolation", c.isolation)
			dsn := directDSN
			if c.isPooled {
				dsn = testenv.StartPgBouncer(t, directDSN) + c.parameters
			}
			env := testenv.Open(t, dsn, testenv.NewClickHouse(t))
			env.RunMuster("migrate")
			var listenDSN string
			if c.hasListenAddress {
				listenDSN = directDSN
			}
			client := startRunnerProcess(t, env, listenDSN)
			exerciseInstallation(t, client)

			if c.isPooled {
				assert.Equal(t, c.isolation+" 0 0", env.QueryValue[string](`select concat_ws(' ', current_setting('default_transaction_isolation'),
					(select count(*) from pg_prepared_statements), (select count(*) from pg_listening_channels()))`), "state on the pooler's backend")
			}
			assert.Empty(t, env.QueryValue[[]string]("select array(select error from tq.task_record where failures > 0)"))
		})
	}
}

// startRunnerProcess runs `muster run` until the test ends, and returns a client of its API.
func startRunnerProcess(t *testing.T, env *testenv.Installation, listenDSN string) testenv.HTTPClient {
	address, err := testenv.FindFreeAddress()
	require.NoError(t, err)
	process := testenv.NewCommand(t, append(env.Env(), "MUSTER_POSTGRES_LISTEN="+listenDSN), "run", "--listen", address)
	process.Cancel = nil // the clean-up below stops it with SIGTERM
	process.Stderr = t.Output()
	require.NoError(t, process.Start())
	t.Cleanup(func() {
		assert.NoError(t, process.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, process.Wait())
	})
	env.WaitUntilSQL("exists (select from tq.live_runner)")
	return testenv.HTTPClient{Installation: env, URL: "http://" + address}.WithScopes("read", "write", "ingest")
}

// exerciseInstallation uses every part of Muster that has its own connection or parameter types.
func exerciseInstallation(t *testing.T, client testenv.HTTPClient) {
	env, directory := client.Installation, t.TempDir()

	env.ExecClickHouse("create table %s engine = MergeTree order by id as select number + 1 as id from numbers(5)", env.Table("orders"))
	env.RunMuster("source", "add", "orders", env.Database+".orders", "--client", "id")
	people := writeFile(t, filepath.Join(directory, "people.csv"), "id,city\n1,Oslo\n2,Rome\n")
	env.RunMuster("load", "people", people, "--client", "id")
	env.RunMuster("load", "people", people, "--replace")
	env.RunMuster("list", "put", "partners", writeFile(t, filepath.Join(directory, "ids.txt"), "1\n2\n3\n"), "--kind", "id")
	stdout, stderr := env.RunMuster("count", partnersRule)
	assert.Equal(t, "3", collapseSpaces(stdout+stderr))

	env.RunMuster("destination", "add", "files", t.TempDir())
	env.RunMuster("audience", "define", "buyers", buyersRule)
	env.RunMuster("destination", "subscribe", "files", "buyers")
	env.RunMuster("audience", "refresh", "buyers")
	cache, err := feed.Open(t.Context(), feed.Config{URL: client.URL, Token: client.Token})
	require.NoError(t, err)
	defer cache.Close()
	env.Insert("orders", "(6)")
	client.Call[struct{}](http.StatusOK, "POST /v1/audiences/buyers/refresh?wait=true", "")
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.True(c, cache.Contains("buyers", "6")) })
	waitForDeliveries(env)

	env.RunMuster("events", "create", "taps", "--client", "id", "--time", "at")
	client.Call[struct{}](http.StatusOK, "POST /v1/sources/taps/events", `{"id": 1, "at": "2024-01-01T00:00:00Z"}`)
	assert.Equal(t, 1, client.Call[struct{ Size int }](http.StatusOK, "POST /v1/count", `{"rule": {"source": "taps"}}`).Size)
	env.RunMuster("report", "tasks")

	callProcedures(t, env)
	env.RunMuster("erase", "6")
	env.RunMuster("doctor")
	waitForReadiness(client, "")
}

// callProcedures calls procedures concurrently and at the database's default isolation level, as psql does.
func callProcedures(t *testing.T, env *testenv.Installation) {
	var group errgroup.Group
	for index := range 4 {
		conn := connect(t, env.PostgresDSN).PgConn()
		group.Go(func() error {
			for _, statement := range []string{
				"call audience.count('" + buyersRule + "')",
				fmt.Sprintf("call audience.add_to_list('partners', '{%d}', 'id')", index+1),
				"call audience.index('orders')",
				"call audience.lookup('1', '" + partnersRule + "')",
			} {
				if err := conn.Exec(t.Context(), statement).Close(); err != nil {
					return fmt.Errorf("%s: %w", statement, err)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	results, err := connect(t, env.PostgresDSN).PgConn().Exec(t.Context(), "call audience.count('"+partnersRule+"')").ReadAll()
	require.NoError(t, err)
	assert.Equal(t, "4", string(results[0].Rows[0][0]))
}

func TestRunner_RecoversFromReadOnlyPostgres(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	env.ExecSQL("update tq.setting set attempts = 1")
	env.CreateSource("orders", "", "(id UInt64) engine = MergeTree order by id")
	env.Insert("orders", "(1), (2)")
	client, _ := env.ServeHTTPAPI(server.Options{})
	waitForReadiness(client, "")

	testenv.SetDatabaseDefault(t, env.PostgresDSN, "default_transaction_read_only", "on")
	testenv.TerminateConnections(t, env.PostgresDSN)
	waitForReadiness(client, "Postgres is read-only")
	assert.Contains(t, runDoctor(testenv.Open(t, env.PostgresDSN, env.ClickHouseDSN))["writable"], "read-only")

	testenv.SetDatabaseDefault(t, env.PostgresDSN, "default_transaction_read_only", "off")
	waitForReadiness(client, "")
	assert.Equal(t, []string{"1", "2"}, testenv.Open(t, env.PostgresDSN, env.ClickHouseDSN).ListMembers(buyersRule))
}

func TestRunner_DoesNotCountAnAttemptRefusedAsReadOnly(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("orders", "", "(id UInt64) engine = MergeTree order by id")
	env.Insert("orders", "(1), (2)")
	// The first two writes of a handler run in a read-only transaction.
	env.ExecSQL(`update tq.setting set attempts = 1;
		create sequence public.write_count;
		create function public.make_read_only() returns trigger language plpgsql as $$
		begin
			if nextval('public.write_count') <= 2 then
				set transaction read only;
				update audience.settings set use_index = use_index;
			end if;
			return new;
		end $$;
		create trigger make_read_only before insert on audience.stored_set for each row execute function public.make_read_only()`)

	assert.Equal(t, []string{"1", "2"}, env.ListMembers(buyersRule))
	assert.Greater(t, env.QueryValue[int]("select last_value from public.write_count"), 2)
}

func TestMigrate_UpgradesPublishedTables(t *testing.T) {
	t.Parallel()
	env := openArchive(t, "testdata/0.1.0.tar.gz")
	env.ExecSQL("create publication p for all tables")
	upgradeDatabases(env)
	env.ExecSQL("update audience.destination set target = $1", t.TempDir())
	env.StartRunner(server.Options{})
	requireNewVersion(env)
}
