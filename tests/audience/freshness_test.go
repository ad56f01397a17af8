package audience_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestGather_SeesEveryKindOfChange(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.CreateSource("purchases", "at", "(id UInt8, at DateTime, amount Decimal(18, 2)) "+monthlyEngine+
		" settings enable_block_number_column = 1, enable_block_offset_column = 1")
	table := r.Table("purchases")
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 6), (3, '2024-06-05 00:00:00', 1)")
	r.ExecSQL("call audience.index('purchases')")
	r.ExpectMembers(spentOverTen, "1")

	r.Insert("purchases", "(2, '2024-01-06 00:00:00', 6), (9, '2024-01-06 00:00:00', 60)")
	r.ExpectMembers(spentOverTen, "1", "2", "9")
	r.ExecClickHouse("delete from %s where id = 9", table)
	r.ExpectMembers(spentOverTen, "1", "2")
	r.ExecClickHouse("update %s set amount = 1 where id = 1 settings enable_lightweight_update = 1", table)
	r.ExpectMembers(spentOverTen, "2")
	r.ExecClickHouse("alter table %s update amount = 50 where id = 1 settings mutations_sync = 1", table)
	r.ExpectMembers(spentOverTen, "1", "2")
	r.ExecClickHouse("alter table %s drop partition 202402", table)
	r.ExpectMembers(spentOverTen, "1")
	r.ExecClickHouse("truncate table %s", table)
	r.ExpectMembers(spentOverTen)

	// The same name, part names and row counts, with other content.
	for _, id := range []string{"5", "6"} {
		r.ExecClickHouse("create or replace table %s (id UInt8, at DateTime, amount Decimal(18, 2)) "+monthlyEngine, table)
		r.Insert("purchases", "("+id+", '2024-01-05 00:00:00', 11)")
		r.ExpectMembers(spentOverTen, id)
	}
}

func TestGather_ScansClockDependentColumn(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.CreateSource("people", "", "(id UInt8, born Date, age UInt8 alias age('year', born, today()), double UInt16 alias id * 2) "+unpartitionedEngine)
	r.CreateSource("purchases", "", "(id UInt8, n UInt8) "+unpartitionedEngine)
	r.ExecClickHouse("insert into %s (id, born) select 1, toDate('1990-01-01')", r.Table("people"))
	r.Insert("purchases", "(1, 2)")
	r.ExecSQL("call audience.define_column('purchases', 'twice', 'toUInt16(n * 2) + length(concat(''a'', ''b''))')")
	assert.Contains(t, explainRule(r, `{"source": "people", "where": {"age": {"gt": 18}}}`, false), `column "age" may change while its row does not`)
	assert.Contains(t, explainRule(r, `{"source": "purchases", "where": {"twice": 6}}`, false), "index")
	r.ExpectMembers(`{"all": [{"source": "people", "where": {"age": {"gt": 18}}}, {"source": "purchases", "where": {"twice": 6}}]}`, "1")
}

func TestStoredSet_IsRecomputedIfLostOrDamaged(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	r.CreateSource("purchases", "at", "(id UInt8, at DateTime, amount Decimal(18, 2)) "+monthlyEngine)
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 6)")
	r.ExecSQL("update audience.settings set use_index = false") // a scan's result is stored
	for _, damage := range []string{"optimize table %s", "truncate table %s", "alter table %s update data = reverse(data) where 1 settings mutations_sync = 1"} {
		r.ExecClickHouse(damage, r.Table("chunk"))
		stop := r.StartRunner(server.Options{})
		r.ExpectMembers(spentOverTen, "1")
		stop()
	}
}

func TestCleanUp_RemovesUnusableSets(t *testing.T) {
	r := newFourClientFixture(t)
	cleanUp := func() {
		r.RunProcess("select tq.submit(type, tasks) from tq.schedule where name = 'audience.clean_up'")
	}
	listStoredSets := func() []string {
		ids, err := r.SelectStrings(t.Context(), "select distinct toString(set_id) from "+r.Table("chunk"), nil)
		require.NoError(t, err)
		return ids
	}
	r.ExecSQL("update audience.settings set delete_after = '0', use_index = false")
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 6)")
	r.ExecSQL("call audience.count($1)", spentOverTen)
	r.ExecSQL("call audience.count($1)", `{"source": "purchases", "during": {"to": "2024-01-31"}}`)
	// The gathers' snapshots expire after keep_results, and their scans after keep_index.
	r.ExecSQL("update audience.stored_set set date_used = date_used - interval '3 days'")
	cleanUp()
	assert.Len(t, listStoredSets(), 2)

	r.ExecClickHouse("alter table %s drop partition 202402", r.Table("purchases"))
	cleanUp()
	assert.Len(t, listStoredSets(), 1)

	r.ExecSQL("update audience.stored_set set date_used = date_used - interval '15 days'")
	cleanUp()
	assert.Empty(t, listStoredSets())
	r.ExpectMembers(spentOverTen, "1")
}

func TestDictionary_NumbersClientsOnceAcrossRunners(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	// One holds the dictionary and numbers row by row; the others have ClickHouse do both.
	for _, memory := range []int64{0, 1, 1 << 20} {
		r.StartRunner(server.Options{Worker: bitmapworker.Options{Memory: memory}})
	}
	r.ExecSQL("select tq.set_queue('heavy', 12)")
	r.CreateSource("purchases", "at", "(id String, at DateTime, amount Decimal(18, 2)) "+monthlyEngine)
	for round := 1; round <= 3; round++ {
		r.ExecClickHouse("insert into %s select concat('c', toString(intDiv(number, 12))), addMonths(toDateTime('2024-01-01'), number %% 12), 1 from numbers(%d, 12000)",
			r.Table("purchases"), (round-1)*12000)
		var counts sync.WaitGroup
		for _, aggregate := range []string{`"count": "*"`, `"sum": "amount"`, `"distinct": "at"`} {
			counts.Go(func() {
				var size int
				assert.NoError(t, r.PG.QueryRow(t.Context(), "call audience.count($1)",
					fmt.Sprintf(`{"source": "purchases", "having": {%s, "eq": 12}}`, aggregate)).Scan(&size))
				assert.Equal(t, round*1000, size, aggregate)
			})
		}
		counts.Wait()
	}
	assert.Equal(t, 3000, r.QueryValue[int]("select size from audience.dictionary"))
	assert.Len(t, r.ListMembers(`{"everybody": true}`), 3000)
}
