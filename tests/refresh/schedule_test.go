package refresh_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func (f *fixture) countProcesses(processType string) int {
	f.T.Helper()
	return f.QueryValue[int]("select count(*) from tq.process where type = $1", processType)
}

func TestCron_AdvancesRollingWindow(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 1)
	f.Insert("orders", "(2, '2030-03-02', 1), (3, '2030-03-02', 1), (4, '2030-03-02', 1)")
	f.defineAudience("recent", lastWeek, "cron => '0 7 * * *'")
	f.advanceClock("2030-03-07 07:00")
	f.requireMembers("recent", makeIDRange(1, 4))
	f.advanceClock("2030-03-08 06:59")
	f.requireMembers("recent", makeIDRange(1, 4))
	f.advanceClock("2030-03-08 07:00")
	f.requireMembers("recent", makeIDRange(2, 4))
	assert.Equal(t, 2, f.countProcesses("auto_gather"), "five days of downtime are made up for once")

	f.advanceClock("2030-03-09 06:00")
	assert.Equal(t, "published 3", f.refreshAudience("recent"))
	assert.Equal(t, []string{"4 +4 -0", "3 +0 -1", "0 +0 -3"}, f.listVersions("recent"))
}

func TestCron_UsesInstallationTimeZone(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("buyers", buyers, "cron => '0 7 * * *'")
	f.ExecSQL("update audience.settings set time_zone = 'Asia/Tokyo'")
	f.advanceClock("2030-03-01 21:59")
	assert.Empty(t, f.listVersions("buyers"))
	f.advanceClock("2030-03-01 22:00")
	assert.Len(t, f.listVersions("buyers"), 1)
	assert.True(t, f.QueryValue[bool]("select audience.local_time('2030-03-02 07:00') = tq.now()"))
}

func TestMaxAge_RefreshesBeforeDeadline(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	f.defineAudience("buyers", buyers, "max_age => '10 hours'")
	f.advanceClock("2030-03-01 12:01")
	f.insertOrders(11, 11)
	f.advanceClock("2030-03-01 21:00")
	f.requireMembers("buyers", makeIDRange(1, 10))
	f.advanceClock("2030-03-01 21:01")
	f.requireMembers("buyers", makeIDRange(1, 11))
	assert.True(t, f.QueryValue[bool]("select max(deadline) = '2030-03-01 22:01Z' from tq.process where type = 'auto_gather'"))
}

func TestScheduleRefreshes_BacksOffAfterFailure(t *testing.T) {
	f := newFixture(t)
	f.defineAudience("buyers", buyers, "max_age => '1 hour'")
	f.ExecClickHouse("rename table %s to %s", f.Table("orders"), f.Table("away"))
	f.ExecSQL("select audience.schedule_refreshes()")
	f.WaitUntilSQL("select error is not null from audience.status")

	f.ExecClickHouse("rename table %s to %s", f.Table("away"), f.Table("orders"))
	f.advanceClock("2030-03-01 12:09")
	assert.Empty(t, f.listVersions("buyers"))
	f.advanceClock("2030-03-01 12:10")
	assert.True(t, f.QueryValue[bool]("select version = 1 and error is null from audience.status"))
}

func TestRefresh_DefersDistantDeadlineToNight(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	f.defineAudience("near", lastWeek)
	f.defineAudience("far", lastWeek)
	f.ExecSQL("select audience.refresh('near', deadline => tq.now() + '24 hours'), audience.refresh('far', deadline => tq.now() + '25 hours')")
	f.advanceClock("2030-03-01 21:59")
	assert.Len(t, f.listVersions("near"), 1)
	assert.Empty(t, f.listVersions("far"))
	f.insertOrders(11, 11)
	f.advanceClock("2030-03-01 22:00")
	f.requireMembers("far", makeIDRange(1, 11))

	for window, expected := range map[[3]string]string{
		{"22:00", "06:00", "05:59"}: "01 05:59",
		{"22:00", "06:00", "06:00"}: "01 22:00",
		{"01:00", "05:00", "00:30"}: "01 01:00",
		{"01:00", "05:00", "02:00"}: "01 02:00",
		{"01:00", "05:00", "12:00"}: "02 01:00",
		{"03:00", "03:00", "12:00"}: "01 12:00",
	} {
		f.ExecSQL("update audience.settings set night_starts = $1::text::time, night_ends = $2::text::time", window[0], window[1])
		assert.Equal(t, expected, f.QueryValue[string]("select to_char(audience.get_next_night_start(audience.local_time('2030-03-01 ' || $1)) at time zone 'UTC', 'DD HH24:MI')", window[2]), window)
	}
}

func TestActivation_RefreshesStaleAudienceAhead(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	for _, name := range []string{"stale", "fresh", "withdrawn"} {
		f.defineAudience(name, buyers)
		f.refreshAudience(name)
		f.ExecSQL("select audience.set_activation($1, 'spring sale', '2030-03-03 09:00Z')", name)
	}
	f.ExecSQL("select audience.set_activation('withdrawn', 'spring sale', null)")
	f.advanceClock("2030-03-02 15:01")
	f.refreshAudience("fresh")
	f.insertOrders(11, 11)
	f.advanceClock("2030-03-03 02:59")
	assert.Zero(t, f.countProcesses("auto_gather"))

	f.advanceClock("2030-03-03 03:00")
	f.advanceClock("2030-03-03 03:01")
	f.advanceClock("2030-03-03 08:00")
	assert.Equal(t, 1, f.countProcesses("auto_gather"))
	f.requireMembers("stale", makeIDRange(1, 11))
	f.requireMembers("fresh", makeIDRange(1, 10))
	assert.ErrorContains(t, f.tryExecSQL("select audience.set_activation('fresh', 'late', '2030-03-01')"), "not a time to come")
}

func TestWarmUp_ComputesMostFrequentConditions(t *testing.T) {
	f := newFixture(t)
	const rare = `{"source": "orders", "where": {"amount": 7}}`
	f.ExecSQL("update audience.settings set use_index = false, warm_up_conditions = 1")
	f.insertOrders(1, 10)
	f.ListMembers(lastWeek)
	f.ListMembers(`{"all": [` + lastWeek + "," + rare + `]}`)
	f.insertOrders(11, 11)
	countScans := func(rule string) int {
		return f.QueryValue[int]("select count(*) from tq.task where process_id = $1 and type = 'audience.scan'",
			f.RunProcess("select audience.gather($1)", rule))
	}

	f.advanceClock("2030-03-02 02:00")
	assert.Equal(t, 1, f.countProcesses("warm_up"))
	f.advanceClock("2030-03-02 09:00")
	assert.Zero(t, countScans(lastWeek))
	assert.Equal(t, 1, countScans(rare))

	f.advanceClock("2030-03-03 09:00")
	assert.Equal(t, 1, f.countProcesses("warm_up"), "a night that was missed is not made up for by day")
}

func TestWarmUp_LimitsConcurrencyAndDuration(t *testing.T) {
	f := newFixture(t)
	f.insertOrders(1, 10)
	f.ExecSQL("update audience.settings set use_index = false")
	f.ExecSQL(`select audience.gather(format('{"source": "orders", "where": {"amount": %s}}', n)::jsonb) from generate_series(1, 5) n`)
	f.waitUntilIdle()
	f.insertOrders(11, 11)
	f.ExecSQL("select tq.set_queue('heavy', 0), tq.set_clock('2030-03-02 02:00Z')")
	f.ExecSQL("select tq.fire_schedules()")
	f.WaitUntilSQL("select count(*) = 2 from tq.task where type = 'audience.scan' and status = 'READY'")
	assert.Equal(t, 3, f.QueryValue[int]("select count(*) from tq.process where type = 'warm_up' and status = 'NEW'"))

	f.ExecSQL("select tq.set_clock('2030-03-02 04:00Z')")
	f.WaitUntilSQL("select count(*) = 5 from tq.process where type = 'warm_up' and status = 'CANCELLED'")
}
