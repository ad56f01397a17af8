package operations_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestRestore_BackupsFromDifferentTimes(t *testing.T) {
	t.Parallel()
	backupDirectory, outputDirectory := t.TempDir(), t.TempDir()
	postgres, _ := startPostgres(t)
	clickHouse := newClickHouse(t, t.TempDir(), "")
	clickHouse.Config = "<backups><allowed_path>" + backupDirectory + "</allowed_path></backups>"
	require.NoError(t, clickHouse.Start(t.Context()))
	bin, err := embedded.FindPostgres(0)
	require.NoError(t, err)

	env := testenv.NewOnServers(t, testenv.Migrate(t, postgres.DSN()), clickHouse.DSN("muster"))
	backUp := func(name string) {
		// A task that is running during the backup would be restored with its lease, and lose its one attempt.
		env.WaitUntilNoRows("select * from tq.process where date_finished is null")
		runProgram(t, filepath.Join(bin, "pg_dump"), "--format=custom", "--file", filepath.Join(backupDirectory, name+".dump"), postgres.DSN())
		env.ExecClickHouse("backup database muster to File('%s') format Null", filepath.Join(backupDirectory, name))
	}
	restore := func(postgresAt, clickHouseAt string) *testenv.Installation {
		name := postgresAt + "_" + clickHouseAt
		env.ExecSQL("create database " + name)
		dsn := strings.Replace(postgres.DSN(), "/muster?", "/"+name+"?", 1)
		runProgram(t, filepath.Join(bin, "pg_restore"), "--dbname", dsn, filepath.Join(backupDirectory, postgresAt+".dump"))
		env.ExecClickHouse("drop database muster sync")
		env.ExecClickHouse("restore database muster from File('%s') format Null", filepath.Join(backupDirectory, clickHouseAt))
		return testenv.Open(t, dsn, env.ClickHouseDSN)
	}
	stop := env.StartRunner(server.Options{})
	createFixture(env)
	env.ExecSQL("select audience.add_destination('out', $1), audience.subscribe('out', 'buyers')", outputDirectory)
	waitForDeliveries(env)
	backUp("early")
	addBuyers(env, 6, 9)
	addBuyers(env, 10, 12)
	env.ExecSQL("call audience.put_list('later', '{7,8}', 'id')")
	waitForDeliveries(env)
	backUp("late")
	stop()

	t.Log("Both backups are from the same time")
	consistent := restore("late", "late")
	require.NoError(t, consistent.Reconcile(t.Context()))
	stop = consistent.StartRunner(server.Options{})
	consistent.ExpectMembers(`{"audience": "buyers", "version": 2}`, listIDs(1, 9)...)
	consistent.ExpectMembers(`{"list": "later"}`, "7", "8")
	assert.Empty(t, runDoctor(consistent))
	stop()

	t.Log("ClickHouse has the earlier backup")
	clickHouseBehind := restore("late", "early")
	stop = clickHouseBehind.StartRunner(server.Options{})
	clickHouseBehind.Insert("orders", "(7)")
	for _, rule := range []string{buyersRule, `{"list": "later"}`, `{"audience": "buyers", "version": 3}`} {
		_, err := clickHouseBehind.TryListMembers(rule)
		require.Error(t, err, rule)
	}
	failedChecks := runDoctor(clickHouseBehind)
	assert.Contains(t, failedChecks["dictionary"], "lacks 7 clients")
	assert.Contains(t, failedChecks["lists"], "lacks entries of later:")
	assert.Contains(t, failedChecks["versions"], "lacks versions of buyers:")
	stop()

	t.Log("Postgres has the earlier backup")
	postgresBehind := restore("early", "late")
	require.ErrorIs(t, server.Run(t.Context(), postgresBehind.Store, server.Options{}), clickhouse.ErrPostgresBehind)
	assert.Contains(t, runDoctor(postgresBehind)["pair"], "muster reconcile")
	require.NoError(t, os.RemoveAll(filepath.Join(outputDirectory, "buyers")))
	postgresBehind.RunMuster("reconcile")
	postgresBehind.StartRunner(server.Options{})
	postgresBehind.RunProcess("select max(id) from tq.process where type = 'reconcile'")
	assert.Equal(t, listIDs(1, 5), readMembersView(postgresBehind))
	waitForDeliveries(postgresBehind)
	assert.DirExists(t, filepath.Join(outputDirectory, "buyers"), "the destination is sent the restored version")
	_, err = postgresBehind.PG.Exec(t.Context(), "select audience.feed_changes(3)")
	require.ErrorContains(t, err, "AU001")

	// These would get the batch and the numbers that other entries and ids have in ClickHouse.
	postgresBehind.ExecSQL("call audience.put_list('other', '{1,21}', 'id')")
	addBuyers(postgresBehind, 20, 22)
	postgresBehind.ExpectMembers(`{"list": "other"}`, "1", "21")
	all := []string{"1", "10", "11", "12", "2", "20", "21", "22", "3", "4", "5", "6", "7", "8", "9"}
	postgresBehind.ExpectMembers(buyersRule, all...)
	assert.Equal(t, all, readMembersView(postgresBehind))
	assert.Empty(t, runDoctor(postgresBehind))
}

func waitForDeliveries(env *testenv.Installation) {
	env.WaitUntilNoRows("select * from audience.delivery_status where status <> 'current'")
}

func TestDictionary_ReusesNoNumberAfterLostCommits(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	createFixture(env)
	env.ExecSQL("update audience.dictionary set committed = 2, reserved = 2, size = 2")
	env.Insert("orders", "(6)")
	_, err := env.TryListMembers(buyersRule)
	require.ErrorContains(t, err, "muster reconcile")
	require.ErrorContains(t, tryExec(env, "call audience.put_list('other', '{9}', 'id')"), "muster reconcile")
}

func tryExec(env *testenv.Installation, statement string) error {
	_, err := env.PG.Exec(env.T.Context(), statement)
	return err
}

// simulateLag detaches the parts that write adds to tables, as if a replica had not fetched them. catchUp attaches them again.
func simulateLag(env *testenv.Installation, write func(), tables ...string) (catchUp func()) {
	selectFromParts := func(table, column, condition string) []string {
		values, err := env.SelectStrings(env.T.Context(), "select toString("+column+") from system.parts where active and database = '"+env.Database+
			"' and table = '"+table+"' and "+condition, nil)
		require.NoError(env.T, err)
		return values
	}
	lastBlock := map[string]string{}
	for _, table := range tables {
		env.ExecClickHouse("system stop merges %s", env.Table(table))
		lastBlock[table] = selectFromParts(table, "max(max_block_number)", "1")[0]
	}
	write()
	for _, table := range tables {
		for _, part := range selectFromParts(table, "name", "min_block_number > "+lastBlock[table]) {
			env.ExecClickHouse("alter table %s detach part '%s'", env.Table(table), part)
		}
	}
	return func() {
		for _, table := range tables {
			env.ExecClickHouse("alter table %s attach partition tuple()", env.Table(table))
		}
	}
}

func TestLaggingReplica_FailsUntilCaughtUp(t *testing.T) {
	t.Parallel()
	for name, memory := range map[string]int64{"dictionary in memory": 0, "dictionary in ClickHouse": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := testenv.NewWithoutRunner(t)
			stop := env.StartRunner(server.Options{})
			createFixture(env)
			// An erased client's row is legitimately missing, which must not mask another missing row.
			env.ExecSQL("update audience.settings set erase_grace = '0'")
			env.ExecSQL("call audience.erase('{5}')")
			catchUp := simulateLag(env, func() {
				addBuyers(env, 6, 6)
				env.ExecSQL("call audience.put_list('later', '{1,6}', 'id')")
				env.ListMembers(buyersRule)
				stop()
			}, "client")
			stop = env.StartRunner(server.Options{Worker: bitmapworker.Options{Memory: memory}})
			for _, rule := range []string{buyersRule, `{"source": "orders", "where": {"id": 6}}`, `{"split": "x", "to": "50%"}`} {
				_, err := env.TryListMembers(rule)
				require.ErrorContains(t, err, "lacks 1 clients", rule)
			}
			catchUp()
			all := []string{"1", "2", "3", "4", "6"}
			env.ExpectMembers(buyersRule, all...)
			assert.Equal(t, 6, env.QueryValue[int]("select size from audience.dictionary"), "no client has two numbers")

			catchUp = simulateLag(env, func() {
				addBuyers(env, 7, 7)
				env.ExecSQL("call audience.add_to_list('later', '{7}', 'id')")
				stop()
			}, "durable_chunk", "list_entry")
			env.StartRunner(server.Options{Worker: bitmapworker.Options{Memory: memory}})
			env.ExecSQL("select audience.retire_set(id) from audience.stored_set")
			env.ExecSQL("select tq.forget(id) from tq.process")
			version := `{"audience": "buyers", "version": ` + env.QueryValue[string]("select max(version)::text from audience.version") + "}"
			for _, rule := range []string{version, `{"list": "later"}`} {
				_, err := env.TryListMembers(rule)
				require.Error(t, err, rule)
			}
			catchUp()
			env.ExpectMembers(version, append(all, "7")...)
			env.ExpectMembers(`{"list": "later"}`, "1", "6", "7")
			assert.Empty(t, runDoctor(env))
		})
	}
}
