package tq_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/measurements"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/tests/testenv"
)

// newRole returns a Postgres role with no privileges, and a fixture that connects as that role.
func (f fixture) newRole() (string, fixture) {
	name := "test_" + strings.ToLower(rand.Text())
	f.exec("create role " + name + "; grant " + name + " to current_user")
	f.Cleanup(func() {
		_, err := f.pool.Exec(context.Background(), "drop owned by "+name+" cascade; drop role "+name)
		require.NoError(f, err)
	})
	config := f.pool.Config()
	config.ConnConfig.RuntimeParams["role"] = name
	pool, err := pgxpool.NewWithConfig(f.Context(), config)
	require.NoError(f, err)
	f.Cleanup(pool.Close)
	return name, fixture{f.T, pool, pool}
}

func (f fixture) newMemberOf(role string) (string, fixture) {
	name, member := f.newRole()
	f.exec("select tq.grant_role($1, $2::text::regrole)", role, name)
	return name, member
}

func TestRoles_GrantOnlyTheirPrivileges(t *testing.T) {
	f := newFixture(t)
	_, unprivileged := f.newRole()
	_, reader := f.newMemberOf("reader")
	name, submitter := f.newMemberOf("submitter")
	_, worker := f.newMemberOf("worker")

	id := submitter.submit(newTask("a"))
	worker.startRunner(runner.Config{}, noopHandler)
	require.NoError(t, reader.waitForProcess(id))
	for _, report := range measurements.Reports() {
		_, err := report.Run(t.Context(), reader.pool, measurements.Options{})
		require.NoError(t, err, report.Name)
	}

	const denied = "permission denied"
	assert.ErrorContains(t, unprivileged.tryExec("select from tq.task"), denied)
	assert.ErrorContains(t, reader.tryExec("select tq.cancel(1)"), denied)
	assert.ErrorContains(t, submitter.tryExec("select tq.claim('r', '{x}', 1)"), denied)
	assert.ErrorContains(t, submitter.tryExec("select tq.complete('{1}', '{1}')"), denied)
	assert.ErrorContains(t, worker.tryExec("select tq.set_queue('heavy', 100)"), denied)
	assert.ErrorContains(t, worker.tryExec("delete from tq.process"), denied)
	f.exec("select tq.revoke_role('submitter', $1::text::regrole)", name)
	assert.ErrorContains(t, submitter.tryExec("select from tq.task"), denied)
}

func TestCloseType_AllowsOnlyDefinersAndWorkers(t *testing.T) {
	f := newFixture(t)
	_, submitter := f.newMemberOf("submitter")
	_, worker := f.newMemberOf("worker")
	f.exec("select tq.close_type('x')")
	f.exec(`create function public.build() returns bigint language sql security definer
		return tq.submit('test', '[{"name": "a", "type": "x"}]')`)

	graph := []spec{{Name: "open", Type: "y"}, newSharedTask("a")}
	assert.ErrorContains(t, submitter.tryExec("select tq.submit('test', $1)", graph), `"x" are closed`)
	assert.ErrorContains(t, submitter.tryExec("select tq.submit_many('test', array[$1::jsonb])", graph), `"x" are closed`)
	assert.ErrorContains(t, submitter.tryExec("select tq.create_processes('test', array[$1::jsonb], 0, null, null, null)", graph), "denied")
	submitter.submit(graph[0])
	submitter.exec("select public.build()")
	worker.submit(graph...)
}

func TestSubmit_RejectsValuesThatWouldFailClaims(t *testing.T) {
	f := newFixture(t)
	_, submitter := f.newMemberOf("submitter")
	const submit = `select tq.submit('test', jsonb_build_array('{"name": "a", "type": "x"}' || $1::jsonb))`
	for _, key := range []string{"share", "time_limit"} {
		assert.ErrorContains(t, submitter.tryExec(submit, `{"`+key+`": "1000000 years -359999999 days"}`), "up to 100 years")
		submitter.exec(submit, `{"`+key+`": "1 day -1 hour"}`)
	}
	assert.ErrorContains(t, submitter.tryExec(submit, `{"params": [`+strings.Repeat("1e130000, ", 2100)+`0]}`), "up to 256 MiB")
}

func TestRoutines_DenyPublicAndSetSearchPath(t *testing.T) {
	f := newFixture(t)
	require.Empty(t, queryValue[[]string](f, `select array(
		select proname::text from pg_proc
		where pronamespace = 'tq'::regnamespace and (
			has_function_privilege('public', oid, 'execute')
			or prosqlbody is null and proname not in ('wait', 'use_read_committed') and not coalesce('search_path=pg_catalog, pg_temp' = any (proconfig), false)
			or prosecdef and obj_description(oid) is null))`))
}

func TestMigrateQueue_NeedsOnlyCreatePrivilege(t *testing.T) {
	t.Parallel()
	admin := connect(t, testenv.NewEmptyPostgres(t))
	name, owner := admin.newRole()
	admin.exec("grant create on database " + queryValue[string](admin, "select current_database()") + " to " + name)
	require.NoError(t, owner.pool.AcquireFunc(t.Context(), func(conn *pgxpool.Conn) error {
		return sql.MigrateQueue(t.Context(), conn.Conn())
	}))
	id := owner.submit(newTask("a"), newSharedTask("b", "a"))
	require.Len(t, owner.drain(1), 2)
	require.NoError(t, owner.waitForProcess(id))
	owner.exec("select tq.compact(0), tq.watchdog(), tq.purge()")
}

func TestConfigure_AppliesAndValidatesSettings(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.configure('attempts', '1')")
	id := f.submit(newTask("a"))
	f.fail(f.claimOnly("a"), false)
	require.Equal(t, "FAILED", f.getStatus(id))
	require.ErrorContains(t, f.tryExec("select tq.configure('atempts', '1')"), `no setting "atempts"`)
	require.ErrorContains(t, f.tryExec("select tq.configure('attempts', '0')"), "attempts")
}

func TestReader_SeesOnlyPayloadsOfItsOwnProcesses(t *testing.T) {
	f := newFixture(t)
	_, reader := f.newMemberOf("reader")
	_, submitter := f.newMemberOf("submitter")
	f.exec(`create function public.send(address text) returns bigint language sql security definer return tq.submit('mail',
		jsonb_build_array(jsonb_build_object('name', 'a', 'type', 'send', 'attempts', 1, 'params', address)))`)
	f.exec(`select tq.schedule('s', '0 0 1 1 *', 'mail', '[{"name": "a", "type": "send", "params": "ann@example.com"}]')`)
	submitAndReport := func(caller fixture, report string) int64 {
		id := queryValue[int64](caller, "select public.send('ann@example.com')")
		f.exec("select " + report + " from tq.claim('mailer', '{send}', 1) c")
		return id
	}
	const complete, fail = "tq.complete(array[c.task_id], array[c.attempt], array[c.params])", "tq.fail(c.task_id, c.attempt, 'bounced: ann@example.com')"
	ownCompleted, ownFailed := submitAndReport(reader, complete), submitAndReport(reader, fail)
	otherCompleted, otherFailed := submitAndReport(f, complete), submitAndReport(f, fail)

	const selectVisible = "select array(select process_id from tq.task t where t::text like '%ann@%' order by 1)"
	assert.Equal(t, []int64{ownCompleted, ownFailed}, queryValue[[]int64](reader, selectVisible))
	assert.Equal(t, []int64{ownCompleted, ownFailed, otherCompleted, otherFailed}, queryValue[[]int64](submitter, selectVisible))
	assert.Equal(t, 4, queryValue[int](reader, "select count(*) from tq.task t join tq.process p on p.id = t.process_id where p.date_finished is not null"))

	assert.Equal(t, "ann@example.com", queryValue[string](reader, "select tq.result($1, 'a') #>> '{}'", ownCompleted))
	assert.ErrorContains(t, reader.tryExec("select tq.result($1, 'a')", otherCompleted), "submitted by another role")
	assert.ErrorContains(t, reader.waitForProcess(ownFailed), "bounced: ann@example.com")
	assert.ErrorContains(t, reader.waitForProcess(otherFailed), "the error is hidden")
	assert.ErrorContains(t, submitter.waitForProcess(otherFailed), "bounced: ann@example.com")
	for _, statement := range []string{"select error from tq.process", "select tasks from tq.schedule", "table tq.task_record", "table tq.share"} {
		assert.ErrorContains(t, reader.tryExec(statement), "permission denied", statement)
	}
}
