package operations_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/tests/testenv"
)

// Each archive in testdata was written by testdata/write-stores, with the binary of that release.
func TestUpgrade_PreservesDataOfEveryRelease(t *testing.T) {
	t.Parallel()
	archives, _ := filepath.Glob("testdata/*.tar.gz")
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			env := openArchive(t, archive)
			env.ExecSQL(fmt.Sprintf(extraGrants, "pg_signal_backend"))
			// As if the role had been dropped, and another made with its name.
			env.ExecSQL("select audience.set_role('pg_stat_scan_tables', 'worker')")
			env.ExecSQL("revoke all on schema tq, audience from pg_stat_scan_tables")
			upgradeDatabases(env)
			requireSameAccess(env)

			env.ExecSQL("update audience.destination set target = $1", t.TempDir())
			env.StartRunner(server.Options{})
			requireSameResults(env)
			requireNewVersion(env)
			assert.Empty(t, runDoctor(env))
		})
	}
}

// extraGrants give a submitter more than its role has.
const extraGrants = "grant execute on function tq.watchdog, audience.create_token to %s"

func openArchive(t *testing.T, archive string) *testenv.Installation {
	directory, postgres := t.TempDir(), testenv.NewEmptyPostgres(t)
	runProgram(t, "tar", "-xzf", archive, "-C", directory)
	bin, err := embedded.FindPostgres(0)
	require.NoError(t, err)
	runProgram(t, filepath.Join(bin, "psql"), "-X", "--set", "ON_ERROR_STOP=1", "--file", filepath.Join(directory, "postgres.sql"), postgres)

	clickHouse, err := embedded.NewClickHouse(directory)
	require.NoError(t, err)
	t.Cleanup(clickHouse.Stop)
	require.NoError(t, clickHouse.Start(t.Context()))
	return testenv.Open(t, postgres, clickHouse.DSN("muster"))
}

// upgradeDatabases migrates both databases, and asserts that every row of user data in Postgres is preserved.
// A row may gain columns, and a table rows. A source's generation, which is part of its cache keys, may increase.
// An audience's inputs, the digest of a cached result, may be discarded. So is stored_set.recipe, which is null for durable sets.
func upgradeDatabases(env *testenv.Installation) {
	env.ExecSQL(`create function public.rows(name text) returns setof jsonb language plpgsql
			as $$ begin return query execute format('select to_jsonb(t) from (select * from %s) t', name); end $$;
		create table public.stored as select name, public.rows(name) as row from unnest(array[
			'audience.settings', 'audience.source', 'audience.source_column', 'audience.source_contacts', 'audience.dictionary',
			'audience.list', 'audience.list_batch', 'audience.erased', 'audience.audience', 'audience.version',
			'audience.destination', 'audience.subscription', 'audience.token', 'audience.stored_set where durable',
			'tq.setting', 'tq.queue', 'tq.process', 'tq.task', 'tq.schedule where name = ''yearly''']) name`)

	require.NoError(env.T, sql.Migrate(env.T.Context(), connect(env.T, env.PostgresDSN)))
	require.NoError(env.T, env.Migrate(env.T.Context()))

	env.ExecSQL(renameStoredColumns)
	assert.Empty(env.T, env.QueryValue[[]string](`select array(
		select name || ' ' || row from public.stored where not exists (select from public.rows(name) now where now @> (row - '{generation,inputs}'::text[]
			- case when row->'recipe' = 'null' then 'recipe' else '' end)
			and coalesce(now->'generation' >= row->'generation', true)))`))
}

func requireSameAccess(env *testenv.Installation) {
	assert.Equal(env.T, 4, env.QueryValue[int]("select count(*) from public.sizes"), "a user's view")
	assert.True(env.T, env.QueryValue[bool]("select has_table_privilege('pg_read_all_settings', 'audience.version', 'select')"), "a user's grant")
	assert.True(env.T, env.QueryValue[bool]("select exists (select from public.token t join audience.valid_token v on v.hash = sha256(t.create_token::bytea))"))

	assert.False(env.T, env.QueryValue[bool](`select has_schema_privilege('pg_stat_scan_tables', 'tq', 'usage')
		or has_schema_privilege('pg_stat_scan_tables', 'audience', 'usage')`), "a role that had lost its access")

	env.ExecSQL("select audience.set_role('pg_checkpoint', 'submitter')")
	env.ExecSQL(fmt.Sprintf(extraGrants, "pg_checkpoint"))
	assert.Empty(env.T, env.QueryValue[[]string](`select array(
		select oid::regprocedure::text from pg_proc
		where pronamespace in ('tq'::regnamespace, 'audience'::regnamespace) and (has_function_privilege('public', oid, 'execute')
			or has_function_privilege('pg_signal_backend', oid, 'execute') <> has_function_privilege('pg_checkpoint', oid, 'execute')))`),
		"an old submitter may do what a new one may")
}

func requireSameResults(env *testenv.Installation) {
	for _, id := range env.QueryValue[[]int64]("select array_agg(gather) from public.waiting") {
		env.WaitForProcess(id)
	}
	assert.Zero(env.T, env.QueryValue[int]("select count(*) from public.waiting where audience.size(gather) is distinct from size"),
		"gathers that the release submitted")

	env.ExecSQL("delete from tq.share") // so that the rules are evaluated, and not served from the task cache
	for rule, members := range env.QueryValue[map[string][]string](`
		select jsonb_object_agg(rule::text, array(select id from unnest(members) id order by id collate "C")) from public.answer`) {
		env.ExpectMembers(rule, members...)
	}
}

func requireNewVersion(env *testenv.Installation) {
	env.ExecClickHouse("insert into default.orders values (5000, '2025-03-01 12:00:00', 700, 5812)")
	env.RunProcess("select audience.refresh('spenders')")
	assert.Equal(env.T, []int{4, 1, 0}, env.QueryValue[[]int]("select array[version, entered, exited] from audience.current_version where audience = 'spenders'"))
	inView, err := env.SelectStrings(env.T.Context(), "select id from "+env.Table("members")+"(audience = 'spenders') order by id", nil)
	require.NoError(env.T, err)
	assert.Equal(env.T, env.ListMembers(`{"audience": "spenders"}`), inView)
	waitForDeliveries(env)
}

// renameStoredColumns gives the rows that were copied before the upgrade the column names that they have after it.
const renameStoredColumns = `alter table public.stored replica identity full; -- A publication of all tables requires it.
	update public.stored
	set row = row - 'held_set' - 'doubtful_set'
		|| jsonb_build_object('acknowledged_set', row->'held_set', 'unacknowledged_set', row->'doubtful_set')
	where name = 'audience.subscription' and row ? 'held_set'`
