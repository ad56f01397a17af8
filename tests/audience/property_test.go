package audience_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/oracle"
	"github.com/muster-engine/muster/tests/testenv"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the random data and rules")
	rules = flag.Int("rules", 24, "how many random rules to try on each kind of table")
)

var shapes = []struct {
	name   string
	shape  oracle.Shape
	zone   string
	memory int64
	// wrapperCount wrappers are drawn and put around the table of events.
	wrapperCount int
}{
	{name: "by month", zone: "UTC"},
	{name: "by month in another zone", zone: "America/New_York", shape: oracle.Shape{ID: "LowCardinality(String)", Amount: "Decimal(9, 2)"}},
	{name: "by week", zone: "Asia/Tokyo", shape: oracle.Shape{
		Time: "Date", Amount: "Float64", Engine: "MergeTree partition by toMonday(at) order by key",
	}},
	{name: "unpartitioned", zone: "Europe/Berlin", shape: oracle.Shape{
		ID: "Nullable(UInt64)", Time: "Nullable(DateTime64(3, 'Asia/Tokyo'))", Amount: "Decimal(38, 4)", Props: "JSON", Engine: "MergeTree order by key",
	}},
	{name: "by another column", zone: "UTC", shape: oracle.Shape{
		ID: "String", Time: "Date32", Amount: "Float32", Engine: "MergeTree partition by code order by (id, at)",
	}},
	{name: "replacing", zone: "UTC", shape: oracle.Shape{Time: "DateTime64(9)", Engine: "ReplacingMergeTree partition by toYYYYMM(at) order by key"}},
	{name: "wrapped", zone: "UTC", wrapperCount: 2, shape: oracle.Shape{Engine: "ReplacingMergeTree partition by toYYYYMM(at) order by key"}},
	{name: "view", zone: "UTC", shape: oracle.Shape{View: true}},
	// Neither the dictionary nor any rollup fits in the memory budget.
	{name: "with no memory", zone: "UTC", memory: 1},
	{name: "by day", zone: "Europe/Berlin", shape: oracle.Shape{Engine: "MergeTree partition by toDate(at) order by key"}},
}

// Random rules give the same members by scan, by index and by the oracle,
// while rows are inserted, deleted and merged.
func TestRandomRules_MatchOracle(t *testing.T) {
	t.Parallel()
	for i, c := range shapes {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := testenv.NewWithoutRunner(t)
			options := server.Options{Worker: bitmapworker.Options{Memory: c.memory}}
			stop := r.StartRunner(options)
			w := oracle.NewDataset(*seed*100+uint64(i), 30)
			var err error
			w.Zone, err = time.LoadLocation(c.zone)
			require.NoError(t, err)
			w.IsPeoplePopulation = w.IntN(3) == 0
			for _, drawn := range w.Perm(len(oracle.Wrappers))[:c.wrapperCount] {
				c.shape.Wrappers = append(c.shape.Wrappers, oracle.Wrappers[drawn])
			}
			w.Install(r, c.shape)
			r.ExecSQL("update tq.setting set attempts = 1") // a retry would wait for the stopped clock
			r.ExecSQL("select tq.set_clock($1)", time.Date(w.Today.Year(), w.Today.Month(), w.Today.Day(), 12, 0, 0, 0, w.Zone))
			for range 2 { // one insert may touch only 100 partitions
				w.AddEvents(r, c.shape, 125)
			}
			w.AddPeople(r, w.Clients[5:25])

			// A runner with restrictive settings answers the first rules. A runner without must not inherit a wrong result.
			stop()
			settings := drawProfileSettings(w, r.Database)
			stop = testenv.Open(t, r.PostgresDSN, testenv.WithSettings(t, r.ClickHouseDSN, strings.Join(settings, "&"))).StartRunner(options)
			restrictedRules := []oracle.Rule{w.NewRule(2), w.NewRule(2), w.NewRule(2)}
			for n, rule := range restrictedRules {
				r.ExecSQL("update audience.settings set use_index = $1", n > 0)
				if members, err := r.TryListMembers(rule.JSON); err != nil {
					require.ErrorContains(t, err, "ClickHouse", "%v: %s", settings, rule.JSON)
				} else {
					require.Equal(t, w.Members(rule), members, "%v: %s", settings, rule.JSON)
				}
			}
			stop()
			r.StartRunner(options)
			for n, rule := range restrictedRules {
				r.ExecSQL("update audience.settings set use_index = $1", n > 0)
				require.Equal(t, w.Members(rule), r.ListMembers(rule.JSON), "after %v: %s", settings, rule.JSON)
			}

			for n := range *rules {
				if n%4 == 3 {
					changeRandomly(r, w, c.shape)
				}
				var asOf []string
				if w.AsOf = nil; w.IntN(4) == 0 {
					w.AsOf = new(oracle.Start.AddDate(0, 0, 20+w.IntN(100)))
					asOf = append(asOf, w.AsOf.Format(time.DateOnly))
				}
				rule := w.NewRule(2)
				for _, useIndex := range []bool{false, true} {
					r.ExecSQL("update audience.settings set use_index = $1", useIndex)
					require.Equal(t, w.Members(rule), r.ListMembers(rule.JSON, asOf...), "rule %d, use_index %v, as of %v: %s", n, useIndex, asOf, rule.JSON)
				}
			}
		})
	}
}

// drawProfileSettings returns settings of a user's profile that could change a result, as name=value.
func drawProfileSettings(w *oracle.Dataset, database string) (settings []string) {
	groups := [][]string{
		{"limit=3"},
		{"offset=2"},
		{"max_rows_to_read=20", "read_overflow_mode=break", "max_block_size=8"},
		{"max_result_rows=2", "result_overflow_mode=break", "max_block_size=8"},
		{"max_rows_to_group_by=2", "group_by_overflow_mode=any", "max_block_size=8"},
		{"max_rows_in_distinct=1", "distinct_overflow_mode=break", "max_block_size=8"},
		{"max_rows_in_set=1", "set_overflow_mode=break", "max_rows_in_join=1", "join_overflow_mode=break"},
		{"max_rows_to_sort=2", "sort_overflow_mode=break"},
		{"additional_table_filters={'" + database + ".people':'age > 23'}"},
		{"join_default_strictness=ANY", "join_use_nulls=1"},
		{"do_not_merge_across_partitions_select_final=1", "apply_deleted_mask=0"},
		{"compatibility=25.3"},
	}
	for _, drawn := range w.Perm(len(groups))[:4] {
		settings = append(settings, groups[drawn]...)
	}
	return settings
}

// changeRandomly applies an insert, a delete or a merge to both the tables and the dataset.
func changeRandomly(r *testenv.Installation, w *oracle.Dataset, shape oracle.Shape) {
	switch w.IntN(6) {
	case 0:
		remainder := w.IntN(9)
		r.ExecClickHouse("delete from %s where key %% 9 = %d", r.Table(oracle.EventsTable), remainder)
		w.Events = slices.DeleteFunc(w.Events, func(e oracle.Row) bool { return e.Key%9 == remainder })
	case 1:
		r.ExecClickHouse("optimize table %s final", r.Table(oracle.EventsTable))
	case 2:
		w.AddPeople(r, w.Clients[w.IntN(len(w.Clients)):][:1])
	default:
		w.AddEvents(r, shape, 10)
	}
	if strings.HasPrefix(shape.Engine, "Replacing") {
		// A new version of a row, perhaps of another client.
		at, newer := w.IntN(len(w.Events)), w.NewEvent()
		newer.Key, newer.Time = w.Events[at].Key, w.Events[at].Time
		w.Events[at] = newer
		r.Insert(oracle.EventsTable, w.EventValues(shape, []oracle.Row{newer}))
	}
}
