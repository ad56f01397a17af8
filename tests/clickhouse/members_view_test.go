package clickhouse_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// viewFixture has the audience "buyers", with clients 1 to 3 in version 1 and clients 2 to 4 in version 2.
type viewFixture struct{ *testenv.Installation }

func newViewFixture(t *testing.T) viewFixture {
	t.Helper()
	t.Parallel()
	f := viewFixture{testenv.NewWithoutRunner(t)}
	var options server.Options
	options.Runner.SkipChores = true
	f.StartRunner(options)
	f.CreateSource("orders", "", "(id UInt32) engine = MergeTree order by id")
	f.Insert("orders", "(1), (2), (3), (4)")
	f.publish("[1, 2, 3]")
	f.publish("[2, 3, 4]")
	return f
}

func (f viewFixture) publish(ids string) {
	f.T.Helper()
	f.ExecSQL("select audience.define('buyers', $1)", `{"source": "orders", "where": {"id": {"in": `+ids+`}}}`)
	f.RunProcess("select audience.refresh('buyers')")
}

// syncView runs the task that repairs the view each minute.
func (f viewFixture) syncView() {
	f.T.Helper()
	f.RunProcess("select tq.submit('show', jsonb_build_array(audience.build_task('show', 'audience.show', '{}')))")
}

// queryView returns each row as id@version. arguments follow the audience's name.
func (f viewFixture) queryView(view, arguments string) ([]string, error) {
	return f.SelectStrings(f.T.Context(), fmt.Sprintf("select concat(id, '@', version) from %s(audience = 'buyers'%s) order by id", f.Table(view), arguments), nil)
}

func (f viewFixture) assertVersion(version int, expected ...string) {
	f.T.Helper()
	for _, view := range []string{"members", "version_members"} {
		rows, err := f.queryView(view, fmt.Sprint(", version = ", version))
		require.NoError(f.T, err, view)
		assert.Equal(f.T, expected, rows, view)
	}
}

func (f viewFixture) assertNotKept(version string) {
	f.T.Helper()
	for _, view := range []string{"members", "version_members"} {
		_, err := f.queryView(view, ", version = "+version)
		assert.ErrorContains(f.T, err, "the requested version is not kept", "%s, version %s", view, version)
	}
}

func TestMembersView_ReturnsRequestedVersion(t *testing.T) {
	f := newViewFixture(t)
	f.assertVersion(1, "1@1", "2@1", "3@1")
	f.assertVersion(2, "2@2", "3@2", "4@2")
	current, err := f.queryView("members", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"2@2", "3@2", "4@2"}, current)
	for _, version := range []string{"0", "3", "-1", "4294967297", "'latest'"} {
		f.assertNotKept(version)
	}

	f.ExecSQL("update audience.settings set keep_versions = '1 millisecond'; select audience.expire_versions()")
	f.syncView()
	f.assertNotKept("1")
	f.assertVersion(2, "2@2", "3@2", "4@2")
}

func TestMembersView_IgnoresDroppedAudienceOfSameName(t *testing.T) {
	f := newViewFixture(t)
	f.ExecSQL("delete from audience.audience") // as if the runner had stopped before updating the view
	f.publish("[4]")
	f.assertVersion(1, "4@1")
	f.assertNotKept("2")
	f.RunProcess("select audience.drop('buyers')")
	f.assertNotKept("1")
}

func TestMembersView_SubtractsSuppressedAndErasedClients(t *testing.T) {
	f := newViewFixture(t)
	f.ExecSQL("call audience.put_list('stop', '{1}', 'id', suppression => true)")
	f.RunProcess("select audience.enforce_suppression()")
	f.assertVersion(1, "2@1", "3@1")

	t.Log("A version that is added again waits for the suppressed clients")
	f.ExecClickHouse("truncate table %s", f.Table("published"))
	f.syncView()
	f.assertNotKept("1")
	f.RunProcess("select audience.enforce_suppression()")
	f.assertVersion(1, "2@1", "3@1")

	t.Log("A sequence number from before a restore of Postgres does not take precedence")
	f.ExecClickHouse("insert into %s (position, suppressed, suppression_inputs) select 1000000, char(0, 0), 'lost'", f.Table("published"))
	f.RunProcess("select audience.enforce_suppression()")
	f.assertVersion(1, "2@1", "3@1")
	require.NoError(t, f.CheckConsistency(t.Context()))

	f.ExecSQL("select audience.remove_list('stop', force => true)")
	f.RunProcess("select audience.enforce_suppression()")
	f.assertVersion(1, "1@1", "2@1", "3@1")

	f.ExecSQL("update audience.settings set erase_grace = '0'")
	f.ExecSQL("call audience.erase('{3}')")
	f.assertVersion(1, "1@1", "2@1")
}

func TestMigrate_IsRepeatable(t *testing.T) {
	f := newViewFixture(t)
	require.NoError(t, f.Migrate(t.Context()))
	f.assertVersion(1, "1@1", "2@1", "3@1")
}
