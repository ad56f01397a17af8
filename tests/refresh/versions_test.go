package refresh_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

func TestRefresh_PublishesVersionPerChange(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("buyers", buyers)
	assert.Equal(t, "published 1", f.refreshAudience("buyers"))
	f.requireMembers("buyers", makeIDRange(1, 0))

	f.insertOrders(1, 40)
	assert.Equal(t, "published 2", f.refreshAudience("buyers"))
	assert.Equal(t, "unchanged 2", f.refreshAudience("buyers"))
	f.insertOrders(1, 5)
	assert.Equal(t, "unchanged 2", f.refreshAudience("buyers"))
	f.requireMembers("buyers", makeIDRange(1, 40))

	f.defineAudience("buyers", `{"source": "clients", "where": {"id": {"gt": 38, "lte": 42}}}`)
	assert.Equal(t, "published 3", f.refreshAudience("buyers"))
	f.requireMembers("buyers", makeIDRange(39, 42))
	assert.Equal(t, []string{"0 +0 -0", "40 +40 -0", "4 +2 -38"}, f.listVersions("buyers"))
	assert.Equal(t, makeIDRange(39, 42), f.ListMembers(`{"audience": "buyers"}`))
	assert.Equal(t, makeIDRange(1, 40), f.ListMembers(`{"audience": "buyers", "version": 2}`))

	f.RunProcess("select audience.drop('buyers')")
	_, err := f.queryMembersView("buyers")
	assert.ErrorContains(t, err, "no audience of this name")
}

func TestVersions_DeltasReplayToMembers(t *testing.T) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	f.defineAudience("spenders", `{"source": "orders", "having": {"sum": "amount", "gt": 0}}`)
	balances := map[string]int{}
	var expectedVersions [][]string
	for range 12 {
		var rows []string
		for range 1 + random.IntN(60) {
			id, amount := 1+random.IntN(100), random.IntN(200)-100
			rows = append(rows, fmt.Sprintf("(%d, '2030-03-01', %d)", id, amount))
			balances[fmt.Sprint(id)] += amount
		}
		f.Insert("orders", strings.Join(rows, ","))
		if strings.HasPrefix(f.refreshAudience("spenders"), "published") {
			expectedVersions = append(expectedVersions, slices.DeleteFunc(slices.Sorted(maps.Keys(balances)), func(id string) bool { return balances[id] <= 0 }))
		}
	}
	require.Greater(t, len(expectedVersions), 8)

	replayed := []string{}
	for i, expected := range expectedVersions {
		sets := f.QueryValue[[]uuid.UUID]("select array[members_set, entered_set, exited_set] from audience.version where version = $1", i+1)
		entered, exited := f.loadStoredIDs(sets[1]), f.loadStoredIDs(sets[2])
		assert.Subset(t, replayed, exited)
		replayed = append(slices.DeleteFunc(replayed, func(id string) bool { return slices.Contains(exited, id) }), entered...)
		slices.Sort(replayed)
		assert.Equal(t, expected, replayed)
		assert.Equal(t, expected, f.loadStoredIDs(sets[0]))
		assert.Equal(t, fmt.Sprintf("%d +%d -%d", len(expected), len(entered), len(exited)), f.listVersions("spenders")[i])
	}
}

func TestVersions_PositionsAreGaplessAndNotify(t *testing.T) {
	f := newFixture(t)
	listener, err := pgx.Connect(t.Context(), f.PostgresDSN)
	require.NoError(t, err)
	defer listener.Close(t.Context())
	_, err = listener.Exec(t.Context(), "listen audience_published")
	require.NoError(t, err)

	f.ExecSQL(`select audience.define('a' || n, jsonb_build_object('source', 'clients', 'where', jsonb_build_object('id', n)))
		from generate_series(1, 20) n`)
	f.ExecSQL("select audience.refresh(name) from audience.audience, generate_series(1, 3)")
	for range 20 {
		_, err := listener.WaitForNotification(t.Context())
		require.NoError(t, err)
		assert.True(t, f.QueryValue[bool]("select count(*) = max(position) from audience.version"))
	}
	f.waitUntilIdle()
	assert.Equal(t, 20, f.QueryValue[int]("select count(*) from audience.version"))

	f.ExecSQL("select audience.drop('a7')")
	_, err = listener.WaitForNotification(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "21 a7", f.QueryValue[string]("select position || ' ' || audience from audience.dropped"))
}

func TestRefresh_FailureKeepsCurrentVersion(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	f.defineAudience("buyers", buyers)
	f.refreshAudience("buyers")
	f.ExecClickHouse("drop table %s", f.Table("orders"))
	require.ErrorContains(t, f.tryExecSQL("call tq.wait($1)", f.QueryValue[int64]("select audience.refresh('buyers')")), "orders")
	f.requireMembers("buyers", makeIDRange(1, 10))
}

func TestRefresh_UnchangedInputsSkipScan(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("update audience.settings set use_index = false")
	f.insertOrders(1, 10)
	f.defineAudience("buyers", buyers)
	f.refreshAudience("buyers")

	// No scan is needed even after every cache is cleared.
	f.stopRunner()
	f.ExecSQL("select tq.forget(id) from tq.process")
	f.ExecSQL("update audience.stored_set set date_retired = tq.now() where not durable")
	f.startRunner()
	id := f.RunProcess("select audience.refresh('buyers')")
	assert.Equal(t, []string{"prepare", "publish"}, f.QueryValue[[]string]("select array_agg(name order by name) from tq.task where process_id = $1", id))
	assert.Equal(t, "unchanged", f.QueryValue[string]("select outcome from audience.outcome($1)", id))
}

func TestMinChange_ComparesWithLastVersion(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 50)
	f.defineAudience("buyers", buyers, "min_change => 0.1")
	assert.Equal(t, "published 1", f.refreshAudience("buyers"))
	f.insertOrders(51, 52)
	assert.Equal(t, "too small 1", f.refreshAudience("buyers"))
	f.insertOrders(53, 54)
	assert.Equal(t, "too small 1", f.refreshAudience("buyers"))
	f.insertOrders(55, 55)
	assert.Equal(t, "published 2", f.refreshAudience("buyers"))
	f.insertOrders(56, 56)
	assert.Equal(t, "too small 2", f.refreshAudience("buyers"))
	assert.Equal(t, "published 3", f.runRefresh("select audience.refresh('buyers', force => true)"))
	assert.Equal(t, []string{"50 +50 -0", "55 +5 -0", "56 +1 -0"}, f.listVersions("buyers"))
}

func TestExpireVersions_KeepsCurrentAndPinned(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("buyers", buyers)
	for last := 1; last <= 4; last++ {
		f.insertOrders(last, last)
		f.refreshAudience("buyers")
	}
	f.defineAudience("pioneers", `{"audience": "buyers", "version": 2}`)
	f.advanceClock("2030-03-31 11:00")
	assert.Len(t, f.listVersions("buyers"), 4)

	f.ExecSQL("update audience.settings set delete_after = '0'")
	f.advanceClock("2030-03-31 13:00")
	f.advanceClock("2030-03-31 15:00")
	assert.Equal(t, []string{"2 +1 -0", "4 +1 -0"}, f.listVersions("buyers"))
	assert.Equal(t, 3, f.QueryValue[int]("select expired_position from audience.publication_state"))
	assert.Equal(t, 6, f.QueryValue[int]("select count(*) from audience.stored_set where durable"))
	f.requireMembers("buyers", makeIDRange(1, 4))
	assert.Equal(t, makeIDRange(1, 2), f.ListMembers(`{"audience": "pioneers"}`))
	_, err := f.TryListMembers(`{"audience": "buyers", "version": 3}`)
	assert.ErrorContains(t, err, `$.version: audience "buyers" has no version 3`)
}

func TestVersions_PatchOutlivesExpiredBase(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 5000)
	f.ListMembers(buyers)
	for _, first := range []int{1, 3, 5} {
		f.defineAudience("window", fmt.Sprintf(`{"source": "orders", "where": {"id": {"gte": %d, "lt": %d}}}`, first, first+4000))
		f.refreshAudience("window")
		f.requireMembers("window", makeIDRange(first, first+3999))
	}
	assert.Less(t, f.QueryValue[int]("select bytes from audience.stored_set join audience.current_version on id = members_set"), 100)

	f.ExecSQL("update audience.settings set delete_after = '0'")
	for _, timestamp := range []string{"2030-04-10 12:00", "2030-04-10 14:00", "2030-04-10 16:00"} {
		f.advanceClock(timestamp)
	}
	assert.Equal(t, []string{"4000 +2 -2"}, f.listVersions("window"))
	f.requireMembers("window", makeIDRange(5, 4004))
}

func TestMembersView_JoinsAndIsRepaired(t *testing.T) {
	f := newFixture(t)
	const name = `o'brien's \ "buyers"`
	f.insertOrders(1, 70_000)
	f.defineAudience(name, buyers)
	f.refreshAudience(name)
	f.ExecClickHouse("truncate table %s", f.Table("published"))
	f.advanceClock("2030-03-01 12:01")

	var params clickhouse.Params
	actual, err := f.SelectStrings(t.Context(), fmt.Sprintf("select toString(sum(amount)) from %s where toString(id) in (select id from %s(audience = %s))",
		f.Table("orders"), f.Table("members"), params.Text(name)), params)
	require.NoError(t, err)
	assert.Equal(t, []string{"700000"}, actual)
}
