package index_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestOperators_MatchScanOnLargeTable(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createLargePurchases(3)
	f.ExecSQL("call audience.index('purchases')")
	const quarter = `{"source": "purchases", "during": {"from": "2024-01-01", "to": "2024-03-31"}, `
	// The second use of a measure fills its rollup, and the third reads that beside new rows.
	for use := range 3 {
		if use == 2 {
			f.Insert("purchases", "(5, '2024-02-09 00:00:00', -9, 1, 1), (6, '2024-03-09 00:00:00', 900000, 1, 1)")
		}
		for _, rest := range []string{
			`"having": {"sum": "amount", "gt": 2%d.5}`, `"having": {"avg": "till", "gt": 400%d}`,
			`"having": {"min": "till", "eq": 10%d}`, `"having": {"max": "amount", "lt": 1.%d}`,
			`"each": "month", "having": {"count": "*", "gt": 2, "lt": 1%d}`,
			`"where": {"till": {"in": [-5, 0, 7, 4899, 9000, 2%d], "gt": -1}}`,
		} {
			f.expectIndexMatchesScan(quarter + fmt.Sprintf(rest, use) + "}")
		}
	}
	for _, rest := range []string{
		`"having": {"max": "at", "lt": "2024-01-05"}`, `"where": {"at": "2024-02-14", "shop": 1}`,
		`"where": {"till": {"is_set": false}}`, `"having": {"distinct": "till", "gt": 12}`, `"having": {"sum": "till", "top": "1%"}`,
		`"sequence": [{"till": {"lt": 0}}, {"amount": {"gt": 4}}], "within": "3 days"`,
	} {
		f.expectIndexMatchesScan(quarter + rest + "}")
	}
	f.ExecSQL("call audience.index('purchases', verify => true)")
}

func TestWindow_MatchesScanWithinParts(t *testing.T) {
	for name, c := range map[string]struct{ definition, zone string }{
		"by month":      {"DateTime) " + byMonth, "UTC"},
		"unpartitioned": {"Nullable(DateTime64(3))) " + unpartitioned, "America/New_York"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.startWorker(bitmapworker.Options{})
			f.ExecSQL("update audience.settings set time_zone = $1", c.zone)
			f.CreateSource("purchases", "at", "(id UInt32, amount Int32, at "+c.definition)
			f.ExecClickHouse(`insert into %s select intHash32(number) %% 900, intHash32(number + 1) %% 20000 - 5000,
				toDateTime('2024-02-01 06:00:00') + number * 20 from numbers(380000)`, f.Table("purchases"))
			f.ExecSQL("call audience.index('purchases')")
			for _, day := range []string{"2024-04-11", "2024-04-25", "2024-04-30"} {
				f.expectIndexMatchesScan(`{"any": [
					{"source": "purchases", "during": {"last": "60 days"}, "having": {"avg": "amount", "gt": 5200}},
					{"source": "purchases", "during": {"last": "60 days"}, "having": {"min": "amount", "eq": -5000}}]}`, day)
			}
		})
	}
}

func TestSum_IsExactInAnyMemory(t *testing.T) {
	f := newFixture(t)
	f.createLargePurchases(2)
	for i, memory := range []int64{1 << 20, 64 << 20} {
		stop := f.startWorker(bitmapworker.Options{Memory: memory})
		f.ExecSQL("call audience.index('purchases', rebuild => true)")
		for _, having := range []string{`"sum": "amount", "eq": 2%d`, `"count": "*", "gt": 1%d`, `"sum": "till", "gte": 2000%d, "lt": 21000`} {
			f.expectIndexMatchesScan(`{"source": "purchases", "having": {` + fmt.Sprintf(having, i) + `}}`)
		}
		stop()
	}
}

func TestSource_AllowsReservedColumnNames(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.CreateSource("seats", "", "(id UInt32, rows UInt32, values UInt32) "+unpartitioned)
	f.Insert("seats", "(1, 7, 1), (2, 1, 7)")
	f.ExpectMembers(`{"source": "seats", "where": {"rows": 7}}`, "1")
	f.CreateSource("copied", "", "(id UInt32, amount Int32, _part String) "+unpartitioned)
	f.Insert("copied", "(1, 5, 'a'), (2, 1, 'b')")
	f.ExpectMembers(`{"source": "copied", "having": {"sum": "amount", "gt": 2}}`, "1")
}

func TestScan_SpillsWithinUsersMemoryLimit(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("update audience.settings set use_index = false")
	f.CreateSource("purchases", "at", "(id String, at DateTime, shop UInt32) engine = MergeTree order by at")
	f.ExecClickHouse("insert into %s select concat('client ', toString(number %% 1500000)), number, number %% 1500001 from numbers(2000000)", f.Table("purchases"))

	// With no room for the dictionary, ClickHouse numbers the clients, groups and joins.
	limited := testenv.WithSettings(t, f.ClickHouseDSN, "max_memory_usage=250000000&max_threads=2")
	testenv.Open(t, f.PostgresDSN, limited).StartRunner(server.Options{Worker: bitmapworker.Options{Memory: 1 << 20}})
	for _, having := range []string{`"distinct": "shop"`, `"count": "*"`} {
		assert.Equal(t, 500_000, f.countMembers(`{"source": "purchases", "having": {`+having+`, "eq": 2}}`))
	}
}

func TestDictionary_GivesSameAnswersWhenPacked(t *testing.T) {
	f := newFixture(t)
	f.CreateSource("purchases", "", "(id Int64, shop UInt8) "+unpartitioned)
	f.ExecClickHouse("insert into %s select toInt64(number * 7) - 70, number %% 5 from numbers(200000)", f.Table("purchases"))
	// The dictionary's share is 1.6 MB: too little for a hash table, and enough for sorted runs.
	f.startWorker(bitmapworker.Options{Memory: 4 << 20})
	const rule = `{"source": "purchases", "having": {"count": "*", "eq": 2}}`
	f.ExecSQL("call audience.index('purchases')")
	assert.Empty(t, f.ListMembers(rule))
	f.Insert("purchases", "(-70, 1), (0, 1), (700000, 1), (3, 1), (3, 1), (9000000000, 1), (9000000000, 1), (-1, 1)")
	f.ExpectMembers(rule, "-70", "0", "3", "700000", "9000000000")
	f.Insert("purchases", "(-1, 1), (2, 1), (2, 1), (3, 1)")
	f.ExpectMembers(rule, "-1", "-70", "0", "2", "700000", "9000000000")
	assert.Equal(t, 200004, f.QueryValue[int]("select size from audience.dictionary"))
}
