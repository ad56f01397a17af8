package audience_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestDefinedColumn_UsesInstallationTimeZone(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("visits", "at", "(id UInt8, at DateTime, `paid at` Nullable(DateTime64(3, 'Asia/Tokyo')), unix UInt32,"+
		" table_hour UInt8 alias toHour(at, 'UTC')) "+monthlyEngine)
	const unixTime = "1740794400" // 2025-03-01 02:00 UTC
	env.Insert("visits", "(1, "+unixTime+", toDateTime("+unixTime+"), "+unixTime+")")
	for name, expression := range map[string]string{
		"hour": "toHour(at)", "paid_hour": "toHour(`paid at`)", "unix_hour": "toHour(toDateTime(unix))", "utc_hour": "toHour(at, 'UTC')",
		"from_unix_hour": "toHour(fromUnixTimestamp(unix))", "day": "toDate(at)", "hour_sum": `toHour(at) + toHour("paid at") + table_hour`,
	} {
		env.ExecSQL("call audience.define_column('visits', $1, $2)", name, expression)
	}
	expectWhere(env, "visits", map[string]string{`"hour": 2`: "1", `"hour": 21`: "", `"paid_hour": 2`: "1", `"day": "2025-03-01"`: "1"})

	env.ExecSQL("update audience.settings set time_zone = 'America/New_York'")
	expectWhere(env, "visits", map[string]string{
		`"hour": 2`: "", `"hour": 21`: "1", `"paid_hour": 21`: "1", `"day": "2025-02-28"`: "1",
		`"unix_hour": 21, "from_unix_hour": 21, "utc_hour": 2, "table_hour": 2, "hour_sum": 44`: "1",
	})
	env.ExpectMembers(`{"source": "visits", "having": {"max": "hour", "eq": 21}}`, "1")
	env.CreateSource("shifts", "", "(id UInt8, hour UInt8) "+unpartitionedEngine)
	env.Insert("shifts", "(1, 21), (2, 2)")
	env.ExpectMembers(`{"source": "shifts", "where": {"hour": {"in": {"lookup": "visits", "column": "hour"}}}}`, "1")
	assert.JSONEq(t, `[{"value": "21", "clients": 1, "percent": 100}]`,
		env.QueryValue[string](`call audience.breakdown('{"source": "visits"}', 'visits', 'hour')`))
	exported, _ := env.RunMuster("export", `{"source": "visits"}`, "-", "--source", "visits", "--columns", "hour,day")
	assert.Contains(t, exported, "1,21,2025-02-28")

	env.ExecSQL("call audience.define_column('visits', 'zones', $1)", "concat(timezoneOf(now()), ' ', timezoneOf(now64()), ' ', toString(today() - yesterday()))")
	expectWhere(env, "visits", map[string]string{`"zones": "America/New_York America/New_York 1"`: "1"})
}

func TestDefinedColumn_InUseCannotBeDroppedOrRetyped(t *testing.T) {
	env := newFourClientFixture(t)
	for name, expression := range map[string]string{"twice": "id * 2", "exported": "id * 3", "email": "concat(toString(id), '@example.com')"} {
		env.ExecSQL("call audience.define_column('people', $1, $2)", name, expression)
	}
	env.ExecSQL(`select audience.define('even', '{"source": "people", "where": {"twice": 4}}')`)
	env.ExecSQL(`select audience.define('looked up', '{"source": "purchases", "where": {"id": {"in": {"lookup": "people", "column": "twice"}}}}')`)
	env.ExecSQL(`select audience.define('unrelated', $1)`, tagARule)
	env.ExecSQL(`select audience.add_destination('files', $1, '{"source": "people", "columns": ["exported"]}')`, t.TempDir())
	env.ExecSQL("call audience.mark_contacts('people', email => 'email')")

	for statement, expectedError := range map[string]string{
		"select audience.drop_column('people', 'twice')":                 `cannot be dropped: it is used by audience "even" \(.*\), audience "looked up" \([^)]*\) \(SQLSTATE`,
		"select audience.drop_column('people', 'exported')":              `used by destination "files"`,
		"select audience.drop_column('people', 'email')":                 `used by the contact mark of source "people"`,
		"call audience.define_column('people', 'twice', 'toString(id)')": `cannot become String: it is used by audience "even"`,
		"call audience.define_column('people', 'email', 'id + 1')":       `used by the contact mark of source "people"`,
	} {
		_, err := env.PG.Exec(t.Context(), statement)
		require.Error(t, err, statement)
		assert.Regexp(t, expectedError, err.Error())
	}
	env.ExpectMembers(`{"audience": "even"}`, "2")

	env.ExecSQL("call audience.define_column('people', 'twice', 'toInt64(id) * 4')")
	env.ExpectMembers(`{"audience": "even"}`, "1")
	env.ExecSQL("select audience.drop('even'), audience.drop('looked up')")
	env.ExecSQL("select audience.drop_column('people', 'twice')")
}
