package refresh_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDefine_AcceptsDiamondRejectsCycle(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	f.defineAudience("a", buyers)
	f.defineAudience("b", `{"all": [{"audience": "a"}, {"source": "clients", "where": {"id": {"gt": 7}}}]}`)
	f.defineAudience("c", `{"all": [{"audience": "a"}, {"not": {"audience": "b"}}]}`)
	f.refreshAudience("c")
	f.requireMembers("c", makeIDRange(1, 7))

	require.ErrorContains(t, f.tryExecSQL(`select audience.define('a', '{"not": {"audience": "b"}}')`), "a cycle: a uses b uses a")
	require.ErrorContains(t, f.tryExecSQL(`select audience.define('new', '{"audience": "new"}')`), "a cycle: new uses new")
	assert.Equal(t, makeIDRange(1, 10), f.ListMembers(`{"audience": "a"}`))

	f.defineAudience("c", `{"any": [{"audience": "c", "version": 1}, {"audience": "b"}]}`)
	f.refreshAudience("c")
	f.requireMembers("c", makeIDRange(1, 10))
	f.ExecSQL("select audience.drop('c')")
}

func TestDefine_RejectsConcurrentCycle(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("a", buyers)
	f.defineAudience("b", buyers)
	err := f.execConcurrently(`select audience.define('a', '{"audience": "b"}')`, `select audience.define('b', '{"audience": "a"}')`)
	assert.ErrorContains(t, err, "a cycle")
}

func TestRefresh_ComplementUsesOperandsCurrentData(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	f.defineAudience("b", buyers)
	f.defineAudience("a", `{"not": {"audience": "b"}}`)
	f.refreshAudience("b")
	f.refreshAudience("a")
	f.insertOrders(11, 20)
	assert.Equal(t, "published 2", f.refreshAudience("a"))
	f.requireMembers("a", makeIDRange(21, 100))
	assert.Equal(t, makeIDRange(1, 100), f.ListMembers(`{"audience": "a"}`, "2030-02-28"))
}

func TestDependency_BlocksRemoval(t *testing.T) {
	f := newFixture(t)
	f.CreateSource("cities", "", "(id UInt32, source String) engine = MergeTree order by id")
	f.CreateSource("vip", "", "(id UInt32) engine = MergeTree order by id")
	f.defineAudience("inner", `{"any": [{"not": {"source": "orders", "where": {"id": {"in": {"lookup": "vip", "column": "id"}}}}}]}`)
	f.defineAudience("outer", `{"all": [{"audience": "inner"}, {"source": "cities", "where": {"source": "clients"}}]}`)

	require.ErrorContains(t, f.tryExecSQL("select audience.drop('inner')"), `audience "inner" is used by audience "outer"`)
	require.ErrorContains(t, f.tryExecSQL("call audience.remove_source('orders')"), `source "orders" is used by audience "inner"`)
	require.ErrorContains(t, f.tryExecSQL("call audience.remove_source('vip')"), `source "vip" is used by audience "inner"`)
	f.ExecSQL("call audience.remove_source('clients')")

	f.defineAudience("outer", `{"source": "cities"}`)
	err := f.execConcurrently(`select audience.define('late', '{"audience": "inner"}')`, "select audience.drop('inner')")
	require.ErrorContains(t, err, `is used by audience "late"`)
	f.ExecSQL("select audience.drop('late'), audience.drop('inner')")
	f.ExecSQL("call audience.remove_source('orders')")
}

// execConcurrently runs one statement in a transaction, and commits once another is blocked by it. It returns the other's error.
func (f *fixture) execConcurrently(first, second string) error {
	f.T.Helper()
	tx, err := f.PG.Begin(f.T.Context())
	require.NoError(f.T, err)
	_, err = tx.Exec(f.T.Context(), first)
	require.NoError(f.T, err)
	outcome := make(chan error, 1)
	go func() { outcome <- f.tryExecSQL(second) }()
	f.WaitUntilSQL("select exists (select from pg_stat_activity where $1 = any (pg_blocking_pids(pid)))", tx.Conn().PgConn().PID())
	require.NoError(f.T, tx.Commit(f.T.Context()))
	return <-outcome
}

func TestDefine_RejectsInvalidArguments(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("buyers", buyers, "max_age => '1 day'", "min_change => 0.01")
	for arguments, message := range map[string]string{
		`'', '{"everybody": true}'`: "name: it must be 1 to 200 characters",
		`'new'`:                     `unknown audience "new"`,
		`'new', '{"all": [{"audience": "nobody"}]}'`:        `$.all[0].audience: unknown audience "nobody"`,
		`'new', '{"audience": "buyers", "version": 1}'`:     `audience "buyers" has no version 1`,
		`'new', '{"audience": "buyers", "version": "new"}'`: "$.version: expected a number",
		`'new', '{"audience": "buyers", "versoin": 1}'`:     `unknown key "versoin"`,
		`'buyers', '{"source": "odrers"}'`:                  `unknown source "odrers"`,
		`'buyers', 'null'`:                                  "expected an object",
		`'buyers', cron => 'daily'`:                         "does not have five fields",
		`'buyers', max_age => '5 seconds'`:                  "max_age: 00:00:05 is too short",
		`'buyers', min_change => 5`:                         "min_change: 5 is not a share",
		`'buyers', max_change => 'NaN'`:                     "max_change: NaN is not a share",
	} {
		assert.ErrorContains(t, f.tryExecSQL("select audience.define("+arguments+")"), message)
	}

	f.defineAudience("buyers", lastWeek)
	f.ExecSQL("select audience.unset('buyers', 'min_change')")
	assert.Equal(t, "buyers,1 day,", f.QueryValue[string]("select string_agg(format('%s,%s,%s', name, max_age, min_change), ';') from audience.audience"))
}

func TestDefine_RejectsExponentialExpansion(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("level 0", buyers)
	err := f.tryExecSQL(`select audience.define('level ' || n, format('{"any": [{"audience": "level %1$s"}, {"audience": "level %1$s"}]}', n - 1)::jsonb)
		from generate_series(1, 30) n`)
	assert.ErrorContains(t, err, "more than 2000 sets")
}
