package lists_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSplitAndSample_UseDocumentedHash(t *testing.T) {
	f := newFixture(t)
	f.ExecClickHouse("insert into %s (id, city) select number + 7, 'Perm' from numbers(2000)", f.Table("clients"))
	queryExpected := func(rest string) []string {
		ids, err := f.SelectStrings(t.Context(), "with bitShiftRight(sipHash64(concat('spring:', toString(id))), 32) as sample_hash "+
			"select toString(id) from "+f.Table("clients")+" "+rest, nil)
		require.NoError(t, err)
		return slices.Sorted(slices.Values(ids))
	}
	const holdout = `{"split": "spring", "to": "10%"}`
	before := f.ListMembers(holdout)
	assert.InDelta(t, 200, len(before), 50)
	f.ExecClickHouse("insert into %s (id, city) select number + 5000, 'Tver' from numbers(1000)", f.Table("clients"))
	assert.Subset(t, f.ListMembers(holdout), before)

	f.ExpectMembers(holdout, queryExpected("where sample_hash / pow(2, 32) < 0.1")...)
	f.ExpectMembers(`{"split": "spring", "from": "12.5%", "of": {"not": {"source": "clients", "where": {"city": "Perm"}}}}`,
		queryExpected("where sample_hash / pow(2, 32) >= 0.125 and city != 'Perm'")...)
	const sample = `{"sample": 50, "salt": "spring", "of": {"source": "clients", "where": {"city": "Tver"}}}`
	first := queryExpected("where city = 'Tver' order by sample_hash limit 50")
	f.ExpectMembers(sample, first...)
	f.ExpectMembers(`{"sample": 50, "of": {"source": "clients", "where": {"city": "Omsk"}}}`, "3", "4", "5")

	f.ExecSQL("call audience.put_list('stop', array[$1], 'id', suppression => true)", first[0])
	f.ExpectMembers(sample, queryExpected("where city = 'Tver' and id != "+first[0]+" order by sample_hash limit 50")...)

	f.requireSQLError(`$.to: "110%" is not a share`, `select audience.gather('{"split": "a", "to": "110%"}')`)
	f.requireSQLError("needs from, to or both", `select audience.gather('{"split": "a"}')`)
	f.requireSQLError("$.sample: 0 is out of range", `select audience.gather('{"sample": 0}')`)
}

func TestOverlapAndBreakdown_ExcludeSuppressed(t *testing.T) {
	f := newFixture(t)
	const omsk = `{"source": "clients", "where": {"city": "Omsk"}}`
	f.putList("l", "1", "3", "4")
	f.ExecSQL("call audience.put_list('stop', '{4}', suppression => true)")
	assert.Equal(t, [][]int{{2, 1, 2}, {1, 2, 2}, {2, 2, 5}},
		f.QueryValue[[][]int]("call audience.overlap($1)", "["+omsk+","+listRule+","+everybody+"]"))
	assert.Regexp(t, `\n +1 +2 +1 .*\n +2 +1 +2 `, f.runMuster("overlap", omsk, listRule))

	f.CreateSource("visits", "", "(id Int64, day Nullable(Date)) engine = MergeTree order by id")
	f.Insert("visits", "(1, '2025-01-02'), (1, '2025-01-02'), (1, '2025-03-04'), (2, '2025-01-02'), (3, null), (4, '2025-03-04')")
	for _, useIndex := range []bool{false, true} {
		f.ExecSQL("update audience.settings set use_index = $1", useIndex)
		assert.JSONEq(t, `[{"value": null, "clients": 3, "percent": 60}, {"value": "2025-01-02", "clients": 2, "percent": 40},
			{"value": "2025-03-04", "clients": 1, "percent": 20}]`,
			f.QueryValue[string]("call audience.breakdown($1, 'visits', 'day')", everybody))
	}
	assert.Regexp(t, `\nKazan +1 +50.0\nOmsk +1 +50.0\n$`, f.runMuster("breakdown", listRule, "clients", "city"))
}

func TestLookup_ReportsMatchingConditions(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "1", "3", "77")
	f.ExecSQL(`select audience.define('a', '{"all": [{"source": "clients", "where": {"city": "Omsk"}}, {"not": {"list": "l"}}]}')`)
	f.RunProcess("select audience.refresh('a')")
	f.ExecSQL("call audience.put_list('stop', '{5}', suppression => true)")
	f.addToList("l", "4")
	listMatchingPaths := func(client string) []string {
		processID := f.QueryValue[int64](`select audience.submit_lookup($1, '{"audience": "a"}')`, client)
		f.ExecSQL("call tq.wait($1)", processID)
		return f.QueryValue[[]string]("select array(select path from audience.findings($1) where holds and path <> 'published')", processID)
	}
	assert.Equal(t, []string{"everybody", "$.audience.all[0]", "$.audience.all[1].not", "not suppressed"}, listMatchingPaths("3"))
	assert.Equal(t, []string{"everybody", "$.audience.all[0]", "$.audience.all[1]", "suppression.stop"}, listMatchingPaths("5"))
	assert.Empty(t, listMatchingPaths("77"))
	assert.Regexp(t, `result +no *\npublished +yes(?s:.*)\.not +yes +{"list": "l"}`, f.runMuster("lookup", "4", `{"audience": "a"}`))
	f.ExecSQL(`select audience.define('b', '{"list": "l"}')`)
	assert.Regexp(t, `\$ +yes +{"list": "l"}`, f.runMuster("lookup", "4", `{"audience": "b"}`))

	var isMember bool
	require.NoError(t, f.PG.QueryRow(t.Context(), "call audience.lookup('4', $1)", listRule).Scan(&isMember, nil))
	assert.True(t, isMember)
}
