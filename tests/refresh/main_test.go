// Package refresh_test covers audiences: their versions, schedules, guard and suppression.
package refresh_test

import (
	"fmt"
	"slices"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	buyers   = `{"source": "orders"}`
	lastWeek = `{"source": "orders", "during": {"last": "7 days"}}`
)

// fixture has the clients 1 to 100, no orders, and a clock frozen at noon on 1 March 2030.
type fixture struct {
	*testenv.Installation

	stopRunner func()
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{Installation: testenv.NewWithoutRunner(t)}
	// The schedules were set by the real date, and with a frozen clock a retry delay would never elapse.
	f.ExecSQL("select tq.set_clock('2030-03-01 12:00Z'); update tq.schedule set date_next = tq.now(); update tq.setting set retry_delay = '0'")
	f.startRunner()
	f.CreateSource("clients", "", "(id UInt32, email String) engine = MergeTree order by id")
	f.CreateSource("orders", "day", "(id UInt32, day Date, amount Int32) engine = MergeTree order by id")
	f.ExecClickHouse("insert into %s select number, concat('c', toString(number), '@example.com') from numbers(1, 100)", f.Table("clients"))
	return f
}

// startRunner starts a runner that fires no schedule, so that only the test submits processes.
func (f *fixture) startRunner() {
	var options server.Options
	options.Runner.SkipChores = true
	f.stopRunner = f.StartRunner(options)
}

// insertOrders gives each of the clients from first to last an order on 1 March.
func (f *fixture) insertOrders(first, last int) {
	f.T.Helper()
	f.ExecClickHouse("insert into %s select number, '2030-03-01', 10 from numbers(%d, %d)", f.Table("orders"), first, last-first+1)
}

func (f *fixture) defineAudience(name, rule string, options ...string) {
	f.T.Helper()
	statement := "select audience.define($1, $2"
	for _, option := range options {
		statement += ", " + option
	}
	f.ExecSQL(statement+")", name, rule)
}

// runRefresh runs a query that submits a refresh, waits for it, and returns "outcome version".
func (f *fixture) runRefresh(submit string, args ...any) string {
	f.T.Helper()
	return f.QueryValue[string]("select outcome || ' ' || version from audience.outcome($1)", f.RunProcess(submit, args...))
}

func (f *fixture) refreshAudience(name string) string {
	f.T.Helper()
	return f.runRefresh("select audience.refresh($1)", name)
}

func (f *fixture) refreshInBackground(name string) string {
	f.T.Helper()
	return f.runRefresh("select audience.refresh($1, deadline => tq.now())", name)
}

// advanceClock sets the clock, fires the schedules that are due, and waits for the resulting processes.
func (f *fixture) advanceClock(timestamp string) {
	f.T.Helper()
	f.ExecSQL("select tq.set_clock($1::text::timestamptz)", timestamp+"Z")
	f.ExecSQL("select tq.fire_schedules()")
	f.waitUntilIdle()
}

// waitUntilIdle waits until every process has ended or waits for a later time.
func (f *fixture) waitUntilIdle() {
	f.T.Helper()
	for {
		id := f.QueryValue[*int64]("select min(id) from tq.process where date_finished is null and (start_at > tq.now()) is not true")
		if id == nil {
			return
		}
		f.WaitForProcess(*id)
	}
}

// listVersions returns an audience's versions as "size +entered -exited".
func (f *fixture) listVersions(name string) []string {
	f.T.Helper()
	return f.QueryValue[[]string]("select array(select format('%s +%s -%s', size, entered, exited) from audience.version where audience = $1 order by version)", name)
}

// loadStoredIDs returns the sorted ids in a set, read with no cache.
func (f *fixture) loadStoredIDs(id uuid.UUID) []string {
	f.T.Helper()
	setStore := client.NewSetStore(f.Store)
	defer setStore.Close()
	clients, err := setStore.LoadBitmapByID(f.T.Context(), id)
	require.NoError(f.T, err)
	actual := []string{}
	require.NoError(f.T, client.ForEachID(f.T.Context(), f.Store, clients, func(id []byte) error {
		actual = append(actual, string(id))
		return nil
	}))
	slices.Sort(actual)
	return actual
}

// queryMembersView returns the sorted ids that ClickHouse's view shows of an audience.
func (f *fixture) queryMembersView(name string) ([]string, error) {
	var params clickhouse.Params
	actual, err := f.SelectStrings(f.T.Context(), fmt.Sprintf("select id from %s(audience = %s) order by id", f.Table("members"), params.Text(name)), params)
	return append([]string{}, actual...), err
}

// requireMembers checks an audience's current version, in Postgres and in the view.
func (f *fixture) requireMembers(name string, expected []string) {
	f.T.Helper()
	require.Equal(f.T, expected, f.loadStoredIDs(f.QueryValue[uuid.UUID]("select members_set from audience.current_version where audience = $1", name)))
	inView, err := f.queryMembersView(name)
	require.NoError(f.T, err)
	require.Equal(f.T, expected, inView)
}

func (f *fixture) tryExecSQL(statement string, args ...any) error {
	_, err := f.PG.Exec(f.T.Context(), statement, args...)
	return err
}

// makeIDRange returns the ids from first to last, sorted as text.
func makeIDRange(first, last int) []string {
	all := []string{}
	for id := first; id <= last; id++ {
		all = append(all, fmt.Sprint(id))
	}
	slices.Sort(all)
	return all
}
