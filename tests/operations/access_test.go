package operations_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

const password = "secret"

// formatDocumentedUser returns the XML of a ClickHouse user that has exactly the grants in the manual.
func formatDocumentedUser(t *testing.T, name string, isSharded bool) string {
	manual, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	if before, after, _ := strings.Cut(string(manual), "If a source is a `Distributed`"); !isSharded {
		_, after, _ = strings.Cut(after, "```\n")
		manual = []byte(before + after)
	}
	var grants string
	for _, match := range regexp.MustCompile(`(?m)^(GRANT .*) TO `+name+";$").FindAllStringSubmatch(string(manual), -1) {
		grants += "<query>" + match[1] + "</query>"
	}
	return formatUser(name, grants)
}

func formatUser(name, grants string) string {
	return fmt.Sprintf("<%[1]s><password>%s</password><profile>default</profile><default_database>default</default_database>"+
		"<grants>%s</grants></%[1]s>", name, password, grants)
}

func withUser(t *testing.T, name, dsn string) string {
	address, err := url.Parse(dsn)
	require.NoError(t, err)
	address.User = url.UserPassword(name, password)
	return address.String()
}

// productionFixture is an installation configured as in production: TLS, no superuser, and a runner with only the documented grants.
type productionFixture struct {
	// Installation connects as the administrator.
	*testenv.Installation

	t                    *testing.T
	postgres, clickHouse string
}

func newProductionFixture(t *testing.T) *productionFixture {
	certificate := testenv.NewCertificate(t)
	postgres, data := startPostgres(t)
	root := connect(t, postgres.DSN())
	for _, role := range []string{"admin", "runner", "analyst", "viewer", "stranger"} {
		execStatements(t, root, fmt.Sprintf("create role %s login password '%s'", role, password))
	}
	execStatements(t, root, "grant create on database muster to admin")
	postgres.Stop()
	enablePostgresTLS(t, certificate, data)
	require.NoError(t, postgres.Start(t.Context()))

	clickHouse := newClickHouse(t, t.TempDir(), formatDocumentedUser(t, "runner", false)+formatDocumentedUser(t, "analyst", false)+
		formatUser("stranger", "<query>GRANT SELECT ON muster.*</query>"))
	require.NoError(t, clickHouse.Start(t.Context()))
	superuser := testenv.Open(t, postgres.DSN(), clickHouse.DSN("muster"))
	superuser.ExecClickHouse("create database muster engine = Atomic")
	superuser.ExecClickHouse("create database shop engine = Atomic")
	superuser.ExecClickHouse(`create table shop.orders engine = MergeTree order by id as select number + 1 as id,
		toDateTime('2024-01-01') + number as at, toDecimal32(number, 2) as amount, concat('c', id, '@example.com') as email from numbers(5)`)

	f := &productionFixture{
		t:          t,
		postgres:   strings.Replace(postgres.DSN(), "disable", "verify-full&sslrootcert="+certificate.CertificateFile, 1),
		clickHouse: startTLSProxy(t, certificate, clickHouse.DSN("muster")) + "&sslrootcert=" + certificate.CertificateFile,
	}
	f.Installation = f.connectAs("admin", "runner")
	f.RunMuster("migrate")
	f.RunMuster("migrate")
	f.ExecSQL("select audience.set_role('runner', 'worker'), audience.set_role('analyst', 'submitter'), audience.set_role('viewer', 'reader')")
	f.ExecSQL("update tq.setting set attempts = 1; update audience.settings set erase_grace = '0'")
	f.connectAs("runner", "runner").StartRunner(server.Options{})
	return f
}

func (f *productionFixture) connectAs(role, user string) *testenv.Installation {
	return testenv.Open(f.t, withUser(f.t, role, f.postgres), withUser(f.t, user, f.clickHouse))
}

// runMuster runs a command line whose arguments have no spaces, requires success, and returns its output with spaces collapsed.
func (f *productionFixture) runMuster(caller *testenv.Installation, line string) string {
	f.t.Helper()
	stdout, stderr := caller.RunMuster(strings.Fields(line)...)
	return collapseSpaces(stdout + stderr)
}

func (f *productionFixture) assertDenied(caller *testenv.Installation, statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		assert.ErrorContains(f.t, tryExec(caller, statement), "SQLSTATE 42501", statement)
	}
}

func TestRoles_LeastPrivilegeOverTLS(t *testing.T) {
	t.Parallel()
	f, directory := newProductionFixture(t), t.TempDir()
	createFile := func(name, text string) string { return writeFile(t, filepath.Join(directory, name), text) }
	const rule = `{"source":"orders"}`

	t.Log("The administrator")
	for _, line := range []string{
		"source add orders shop.orders --client id --time at", "source column orders twice amount*2", "source contacts orders --email email",
		"load visits " + createFile("1.csv", "id,at\n1,2024-01-01\n") + " --client id --time at",
		"load visits " + createFile("2.csv", "id,at\n5,2024-01-02\n") + " --append",
		"events create clicks --client id --time at", "events promote clicks properties.color --as text",
		"list put partners " + createFile("3.csv", "email\nc1@example.com\n"),
		"destination add out " + directory, "token create ci", "erase 5",
		"load visits " + createFile("4.csv", "id,at\n2,2024-01-02\n") + " --replace", "source remove clicks", "reconcile",
	} {
		f.runMuster(f.Installation, line)
	}

	t.Log("A submitter")
	analyst := f.connectAs("analyst", "analyst")
	assert.Equal(t, "1 2 3 4", f.runMuster(analyst, "members "+rule))
	for _, line := range []string{
		"count " + rule, "explain --analyze " + rule, "index orders --verify", "source list", "source list orders",
		`funnel {"source":"orders","sequence":[{"id":1},{"id":2}]}`,
		"overlap " + rule + ` {"list":"partners"}`, "breakdown " + rule + " orders email", "lookup 1 " + rule,
		"export " + rule + " - --for meta", "export " + rule + " - --source orders --columns twice",
		"audience define buyers " + rule + " --max-age 6h", "audience refresh buyers", "audience unset buyers max-age",
		"audience activation buyers sale 2100-01-01", "audience list", "audience show buyers", "audience versions buyers", "audience held",
		`members {"audience":"buyers","version":1}`, "destination subscribe out buyers", "destination resend out", "destination list",
		"list list", "list suppress partners", "list suppress partners --off", "report tasks",
	} {
		f.runMuster(analyst, line)
	}
	for _, statement := range []string{
		"call audience.count('" + rule + "')", "call audience.explain('" + rule + "')", "call audience.index('orders')",
		"call audience.overlap('[" + rule + ", " + rule + "]')", "call audience.lookup('1', '" + rule + "')",
		"call audience.breakdown('" + rule + "', 'orders', 'email')", "call audience.feed_ids('buyers', 1, 'members')",
		"call audience.put_list('mine', '{1}', 'id')", "call audience.add_to_list('mine', '{2}', 'id')", "select audience.remove_list('mine')",
	} {
		assert.NoError(t, tryExec(analyst, statement), statement)
	}
	waitForDeliveries(f.Installation)
	f.assertDenied(analyst,
		"call audience.define_column('orders', 'x', '1')", "call audience.add_source('x', 'shop', 'orders', 'id')",
		"call audience.remove_source('orders')", "select audience.add_destination('x', '"+directory+"')", "call audience.erase('{1}')",
		"select audience.set_role('analyst', 'worker')", "select audience.reconcile_counters(0, 0, 0)", "select tq.claim('me', '{audience.scan}', 1)",
		"select key from audience.erased", "table audience.destination", "table audience.token")
	for _, taskType := range f.QueryValue[[]string]("select array_agg(type) from audience.task_type") {
		f.assertDenied(analyst, `select tq.submit('x', '[{"name": "a", "type": "`+taskType+`"}]')`)
	}

	t.Log("A reader")
	viewer := f.connectAs("viewer", "stranger")
	for _, line := range []string{"source list", "audience list", "audience show buyers", "list list", "report load"} {
		f.runMuster(viewer, line)
	}
	assert.Contains(t, f.runMuster(viewer, "destination list"), "out folder buyers", "a target may be a secret")
	f.assertDenied(viewer, "select audience.gather('"+rule+"')", "select audience.drop('buyers')", "select tq.cancel(1)")
	selectLastProcess := func(processType string) string {
		return "(select max(id) from tq.process where type = '" + processType + "')"
	}
	f.assertDenied(viewer, "select audience.groups("+selectLastProcess("break_down")+")", "select audience.findings("+selectLastProcess("look_up")+")",
		"select audience.explanation("+selectLastProcess("explain")+")", "select audience.size("+selectLastProcess("gather")+")",
		"table audience.erasable_text", "table audience.condition_usage", "table audience.list_request", "table audience.erasure")
	assert.Zero(t, viewer.QueryValue[int]("select count(params) + count(result) from tq.task"))
	// A reader may execute only those security definer routines that cannot write: the non-volatile ones, and these two.
	assert.Subset(t, []string{"audience.is_postgres_behind", "tq.has_completed"}, f.QueryValue[[]string]("select array(select oid::regproc::text "+fromRoutines+
		" and prosecdef and provolatile = 'v' and has_function_privilege('viewer', oid, 'execute'))"))
	for _, role := range []string{"viewer", "analyst", "runner"} {
		assert.Empty(t, f.QueryValue[[]string]("select array(select oid::regclass::text "+fromTables+
			" and has_table_privilege($1, oid, 'insert, update, delete, truncate, trigger'))", role), role)
	}

	t.Log("A role without grants")
	f.ExecSQL("select audience.set_role('stranger', 'submitter')")
	f.ExecSQL("select audience.set_role('stranger', null)")
	assert.Empty(t, f.QueryValue[[]string](`
		select array(select oid::regproc::text `+fromRoutines+` and has_function_privilege('stranger', oid, 'execute'))
			|| array(select oid::regclass::text `+fromTables+` and has_any_column_privilege('stranger', oid, 'select, insert, update'))
			|| array(select n from unnest('{tq,audience}'::text[]) n where has_schema_privilege('stranger', n, 'usage, create'))`))

	t.Log("The runner's chores, and the doctor")
	for _, chore := range []string{"clean_up", "tidy_lists", "tend", "tend_deliveries"} {
		f.RunProcess("select tq.submit('chore', jsonb_build_array(audience.build_task('a', 'audience." + chore + "', '{}')))")
	}
	report := f.runMuster(f.connectAs("runner", "runner"), "doctor")
	assert.Contains(t, report, "over TLS ok role runner is a worker")
	report = collapseSpaces(viewer.RunMusterExpectingError("doctor"))
	assert.Contains(t, report, "set_role('viewer', 'worker')")
	assert.Contains(t, report, "GRANT SELECT ON system.parts")

	untrusting := testenv.Open(t, strings.Split(f.PostgresDSN, "&sslrootcert")[0], strings.Split(f.ClickHouseDSN, "&sslrootcert")[0])
	failedChecks := runDoctor(untrusting)
	assert.Contains(t, failedChecks["postgres"], "unknown authority")
	assert.Contains(t, failedChecks["clickhouse"], "unknown authority")
}

const (
	fromRoutines = "from pg_proc where pronamespace in ('tq'::regnamespace, 'audience'::regnamespace)"
	fromTables   = "from pg_class where relkind in ('r', 'v', 'p') and relnamespace in ('tq'::regnamespace, 'audience'::regnamespace)"
)

func TestUpgrade_RemovesWhatEarlierReleasesExposed(t *testing.T) {
	t.Parallel()
	env := openArchive(t, "testdata/0.2.0.tar.gz")
	env.ExecSQL("select audience.set_role('pg_checkpoint', 'reader')")
	const canReadErrors = "select has_column_privilege($1, 'tq.process', 'error', 'select')"
	listMutations := func() []string {
		commands, err := env.SelectStrings(t.Context(), "select command from system.mutations where table = 'client'", nil)
		require.NoError(t, err)
		return commands
	}
	require.True(t, env.QueryValue[bool](canReadErrors, "pg_checkpoint"))
	require.NotEmpty(t, listMutations())

	upgradeDatabases(env)
	assert.False(t, env.QueryValue[bool](canReadErrors, "pg_checkpoint"))
	assert.True(t, env.QueryValue[bool]("select has_column_privilege('pg_checkpoint', 'tq.process', 'status', 'select')"))
	assert.True(t, env.QueryValue[bool](canReadErrors, "pg_signal_backend"), "a submitter")
	assert.Equal(t, []string{"up"}, env.QueryValue[[]string]("select array_agg(name) from audience.token where 'contacts' = any (scopes)"))

	env.ExecSQL("update audience.destination set target = $1", t.TempDir())
	env.ExecSQL("update audience.settings set erase_grace = '0', erase_patience = '0'")
	env.StartRunner(server.Options{})
	env.ExecSQL("select audience.resume_erasures()")
	env.ExecSQL("call audience.await_erasure($1)", env.QueryValue[int64]("select max(id) from audience.erasure"))
	assert.Empty(t, listMutations())
}
