package index_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
)

func TestIndexer_BuildsNewSourceInBackground(t *testing.T) {
	f := newFixture(t)
	f.createLargePurchases(2)
	f.startWorker(bitmapworker.Options{})
	f.WaitUntilSQL("select percent = 100 and total_rows = 300000 and segment_count = 2 and bytes > 0 from audience.index_progress")
	f.expectIndexMatchesScan(spentOverTen)
}

func TestIndexer_AddsColumnAfterScan(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createLargePurchases(2)
	f.ExecSQL("call audience.define_column('purchases', 'twice', 'till * 2')")
	f.ExecSQL("call audience.index('purchases')")
	const rule = `{"source": "purchases", "where": {"twice": %d}}`
	assert.Contains(t, f.explainRule(fmt.Sprintf(rule, 10)), "300000 of its 300000 rows are not indexed yet")
	assert.NotEmpty(t, f.ListMembers(fmt.Sprintf(rule, 10)))
	assert.Equal(t, 1, f.countScans())
	f.waitUntilIndexed(fmt.Sprintf(rule, 12))
	f.expectIndexMatchesScan(fmt.Sprintf(rule, 12))
}

func TestIndexer_RebuildsOnlyChangedParts(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createLargePurchases(2)
	f.ExecSQL("call audience.index('purchases')")
	original := f.listSegmentFiles()
	require.Len(t, original, 2)

	f.ExecClickHouse("system stop merges %s", f.Table("purchases"))
	f.Insert("purchases", "(7, '2024-01-09 00:00:00', 40, 1, 1), (77777, '2024-01-09 00:00:00', 40, 1, 1)")
	f.expectIndexMatchesScan(spentOverTen)
	assert.Subset(t, f.ListMembers(spentOverTen), []string{"7", "77777"})
	assert.Subset(t, f.listSegmentFiles(), original)

	// An insert outside the window does not even run the evaluation.
	f.Insert("purchases", "(9, '2024-07-01 00:00:00', 100, 1, 1)")
	f.ListMembers(spentOverTen)
	assert.Zero(t, f.QueryValue[int]("select attempt from tq.task where name = 'evaluate' order by id desc limit 1"))

	// A mutation renames every part, even those that it does not change.
	f.ExecClickHouse("system start merges %s", f.Table("purchases"))
	for _, change := range []string{
		"optimize table %s partition 202401 final",
		"delete from %s where at < '2024-01-20' and shop = 1",
		"alter table %s update amount = 3 where at < '2024-01-20' and shop = 2 settings mutations_sync = 1",
	} {
		f.ExecClickHouse(change, f.Table("purchases"))
		f.ExecSQL("call audience.index('purchases')")
		f.expectIndexMatchesScan(spentOverTen)
		remaining := slices.DeleteFunc(f.listSegmentFiles(), func(path string) bool { return !slices.Contains(original, path) })
		assert.Len(t, remaining, 1, "only February's segment outlasts %s", change)
	}
	f.ExecSQL("call audience.index('purchases', verify => true)")
}

func TestIndexer_AppliesUpsertsWithoutRebuilding(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.CreateSource("people", "", "(id UInt32, age UInt8, version UInt32, is_deleted UInt8) engine = ReplacingMergeTree(version, is_deleted) order by id")
	f.ExecClickHouse("system stop merges %s", f.Table("people"))
	f.ExecClickHouse("insert into %s select number, number %% 90, 5, 0 from numbers(140000)", f.Table("people"))
	f.ExecSQL("call audience.index('people')")
	original := f.listSegmentFiles()
	// Version 4 replaces no row, the second 7 wins a tie, and every fifth upsert is a deletion.
	for round, version := range []int{7, 4, 7, 6} {
		f.ExecClickHouse("insert into %s select number * 150, (number + %d) %% 3, %d, number %% 5 = %[2]d from numbers(1000)", f.Table("people"), round, version)
		f.expectIndexMatchesScan(`{"source": "people", "where": {"age": {"lt": 2}}}`)
		f.expectIndexMatchesScan(`{"source": "people", "having": {"sum": "age", "eq": 30}}`)
	}
	assert.Subset(t, f.listSegmentFiles(), original)
	f.ExecSQL("call audience.index('people', verify => true)")
}

// insertAcrossMonths inserts 300 purchases into six partitions.
func (f *fixture) insertAcrossMonths(round int) {
	f.ExecClickHouse("insert into %s (id, at, amount) select intHash32(number) %% 90000, addMonths(toDateTime('2024-01-15'), number %% 6), 11 from numbers(%d, 300)",
		f.Table("purchases"), 300*round)
}

func TestIndex_FinishesWhileRowsArrive(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createLargePurchases(3)
	var inserts sync.WaitGroup
	var isDone atomic.Bool
	inserts.Go(func() {
		for round := 0; !isDone.Load(); round++ {
			f.insertAcrossMonths(round)
		}
	})
	stdout, _ := f.RunMuster("index", "purchases")
	isDone.Store(true)
	inserts.Wait()
	assert.Regexp(t, `^purchases: [1-9]\d* `, stdout)
	assert.GreaterOrEqual(t, f.QueryValue[int]("select (result->'indexed_rows')::int from tq.task where type = 'audience.index'"), 450_000)
}

func TestIndex_StaysProportionalToTableUnderSmallInserts(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createLargePurchases(2)
	f.ExecSQL("call audience.index('purchases')")
	bytesBefore := f.sumSegmentBytes()
	for round := range 20 {
		f.insertAcrossMonths(round)
		f.countMembers(spentOverTen)
	}
	f.ExecSQL("call audience.index('purchases')")
	f.ExecSQL("call audience.index('purchases')") // deletes what the first has regrouped
	assert.Less(t, f.sumSegmentBytes(), bytesBefore*5/4)
	f.expectIndexMatchesScan(spentOverTen)
}

func TestGather_StoresLittleInPostgresForManyParts(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.CreateSource("purchases", "at", "(id UInt32, at DateTime, amount Decimal(18, 2)) engine = MergeTree partition by id order by id")
	f.ExecClickHouse("insert into %s select number, '2024-01-05 00:00:00', number from numbers(600) settings max_partitions_per_insert_block = 0", f.Table("purchases"))
	for _, useIndex := range []bool{true, false} {
		f.ExecSQL("update audience.settings set use_index = $1", useIndex)
		processID := f.RunProcess("select audience.gather($1)", spentOverTen)
		assert.Equal(t, 589, f.QueryValue[int]("select audience.size($1)", processID))
		assert.Less(t, f.QueryValue[int]("select sum(length(t::text)) from tq.task t where process_id = $1", processID), 10_000)
	}
	assert.Less(t, f.QueryValue[int]("select sum(length(s::text)) from audience.stored_set s"), 4000)
}

func TestVerify_AcceptsIndexOfEitherRunner(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.startWorker(bitmapworker.Options{})
	f.createSmallPurchases()
	for round := range 10 {
		f.insertAcrossMonths(round)
		f.countMembers(spentOverTen)
		f.ExecSQL("call audience.index('purchases', verify => true)")
	}
}

func TestVerify_DiscardsIndexThatDiffersFromTable(t *testing.T) {
	f := newFixture(t)
	stop := f.startWorker(bitmapworker.Options{})
	f.createSmallPurchases()
	f.ExecSQL("call audience.index('purchases', verify => true)")
	stop()
	const getGeneration = "select generation from audience.source"
	generation := f.QueryValue[int](getGeneration)

	f.damageSegments(func(content []byte) []byte { return append(make([]byte, 256), content[256:]...) })
	f.startWorker(bitmapworker.Options{})
	_, err := f.PG.Exec(t.Context(), "call audience.index('purchases', verify => true)")
	require.ErrorContains(t, err, "1 of the 1 segments")
	assert.Equal(t, generation+1, f.QueryValue[int](getGeneration), "no cached answer is used again")
	f.ExecSQL("call audience.index('purchases', verify => true)")
	f.ExpectMembers(spentOverTen, "1")
}

func TestIndex_RebuildReplacesEverySegment(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createSmallPurchases()
	f.ExecSQL("call audience.index('purchases')")
	original := f.listSegmentFiles()
	f.ExecSQL("call audience.index('purchases')")
	assert.Equal(t, original, f.listSegmentFiles())
	f.ExecSQL("call audience.index('purchases', rebuild => true)")
	assert.NotContains(t, f.listSegmentFiles(), original[0])
	f.ExpectMembers(spentOverTen, "1")
}

// renameParts is a mutation that changes no row, and gives every part a new name.
const renameParts = "alter table %s delete where id = 99 settings mutations_sync = 1"

// countAcrossChange counts a rule whose heavy tasks start only after a change to the table purchases.
func (f *fixture) countAcrossChange(rule, change string) int {
	f.ExecSQL("select tq.set_queue('heavy', 0)")
	processID := f.QueryValue[int64]("select audience.gather($1)", rule)
	f.WaitUntilSQL("exists (select from tq.task where queue = 'heavy' and process_id = $1)", processID)
	f.ExecClickHouse(change, f.Table("purchases"))
	f.ExecSQL("select tq.set_queue('heavy', 3)")
	f.WaitForProcess(processID)
	return f.QueryValue[int]("select audience.size($1)", processID)
}

func TestGather_StaysOnIndexWhenPartsAreReplaced(t *testing.T) {
	for name, change := range map[string]string{"merge": "optimize table %s final", "mutation": renameParts} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.startWorker(bitmapworker.Options{})
			f.createSmallPurchases()
			f.Insert("purchases", "(1, '2024-01-06 00:00:00', 6)")
			f.ExecClickHouse("create view %s as select * from %s", f.Table("viewed"), f.Table("purchases"))
			f.ExecSQL("call audience.add_source('viewed', $1, 'viewed', 'id')", f.Database)
			assert.Equal(t, 1, f.countAcrossChange(`{"all": [`+spentOverTen+`, {"source": "viewed"}]}`, change))
			assert.Equal(t, 1, f.countScans(), "only the view is scanned, and only once")
		})
	}
}

func TestMatch_SurvivesRenamedParts(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.CreateSource("purchases", "", "(id UInt8, email String) "+unpartitioned)
	f.Insert("purchases", "(1, 'a@example.com')")
	f.ExecSQL("call audience.mark_contacts('purchases', email => 'email')")
	f.ExecSQL("call audience.put_list('known', '{a@example.com, b@example.com}', 'email')")
	f.Insert("purchases", "(2, 'b@example.com')")
	assert.Equal(t, 2, f.countAcrossChange(`{"list": "known"}`, renameParts))
	f.ExpectMembers(`{"list": "known"}`, "1", "2")
}
