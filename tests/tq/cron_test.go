package tq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNextCron_ComputesTimesAndRejectsInvalidExpressions(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct{ cron, zone, after, next string }{
		{"* * * * *", "UTC", "2030-01-01 10:00:00", "2030-01-01 10:01"},
		{"*/15 9-17 * * mon-fri", "UTC", "2030-01-04 17:45:00", "2030-01-07 09:00"},
		{"0 2 * * *", "Asia/Kolkata", "2030-01-01 00:00:00", "2030-01-01 20:30"},
		{"0 0 29 FEB *", "UTC", "2030-01-01 00:00:00", "2032-02-29 00:00"},
		{"0 0 13 * fri", "UTC", "2030-01-11 00:00:00", "2030-01-13 00:00"},
		{"0 0 * * 7", "UTC", "2030-01-01 00:00:00", "2030-01-06 00:00"},
		{"0 0 * * sat-sun", "UTC", "2030-01-05 00:00:00", "2030-01-06 00:00"},
		{"5/20,7 0 * * *", "UTC", "2030-01-01 00:07:00", "2030-01-01 00:25"},
		{"@monthly", "UTC", "2030-01-31 00:00:00", "2030-02-01 00:00"},
	} {
		assert.Equal(t, c.next, queryValue[string](f,
			"select to_char(tq.next_cron($1, $2, ($3 || 'Z')::timestamptz) at time zone 'UTC', 'YYYY-MM-DD HH24:MI')",
			c.cron, c.zone, c.after), c.cron)
	}
	for cron, message := range map[string]string{
		"* * * *": "five fields", "60 * * * *": `"60" is not`, "*/0 * * * *": `"*/0" is not`, "1,,2 * * * *": "is not",
		"* * * * monday": `"monday" is not`, "0 0 30 2 *": "never fires",
	} {
		assert.ErrorContains(t, f.tryExec("select tq.next_cron($1, 'UTC', now())", cron), message)
	}
	assert.ErrorContains(t, f.tryExec("select tq.next_cron('@daily', 'Mars/Base', now())"), "Mars/Base")
}

func TestSchedule_RejectsAmbiguousTimeZone(t *testing.T) {
	f := newFixture(t)
	for _, zone := range []string{"CET", "UTC+3", "+03:00", "PST"} {
		assert.ErrorContains(t, f.tryExec("select tq.schedule('s', '@daily', 'test', $1, $2)", []spec{newTask("a")}, zone), `time zone "`+zone+`"`)
	}
}

func TestSchedule_FiresOnceAcrossDaylightSavingChanges(t *testing.T) {
	f := newFixture(t)
	countFirings := func(cron, day string) int {
		f.exec("select tq.set_clock($1::text::timestamp at time zone 'America/New_York' - interval '1 second')", day)
		f.exec("select tq.schedule('s', $1, 'test', $2, 'America/New_York')", cron, []spec{newTask("a")})
		fired := 0
		for range 6 * 4 {
			f.advanceClock("15 minutes")
			fired += queryValue[int](f, "select tq.fire_schedules()")
		}
		require.True(t, queryValue[bool](f, "select tq.unschedule('s')"))
		return fired
	}
	const spring, autumn = "2030-03-10", "2030-11-03"
	assert.Equal(t, 1, countFirings("30 2 * * *", spring), "a skipped time")
	assert.Equal(t, 1, countFirings("30 1 * * *", autumn), "a repeated time")
	assert.Equal(t, 12, countFirings("*/30 * * * *", spring))
	assert.Equal(t, 12, countFirings("*/30 * * * *", autumn))
}

func TestSchedule_CatchesUpOnceWithConcurrentSchedulers(t *testing.T) {
	f := newFixture(t)
	createSchedule := func() { f.exec("select tq.schedule('s', '@hourly', 'test', $1)", []spec{newTask("a")}) }
	createSchedule()
	f.advanceClock("10 hours")
	createSchedule()

	first, commit := f.beginTransaction()
	require.Equal(t, 1, queryValue[int](first, "select tq.fire_schedules()"))
	require.Zero(t, queryValue[int](f, "select tq.fire_schedules()"))
	commit()
	require.Zero(t, queryValue[int](f, "select tq.fire_schedules()"))
	require.Equal(t, []string{"a"}, f.drain(10))
}

func TestSchedule_FailureDoesNotBlockOthers(t *testing.T) {
	f := newFixture(t)
	require.ErrorContains(t, f.tryExec("select tq.schedule('s', '@daily', 'test', $1)", []spec{newTask("a", "b")}), "unknown task")
	f.exec("select tq.set_backlog_limit('full', 0)")
	f.exec("select tq.schedule('a', '@daily', 'full', $1), tq.schedule('b', '@daily', 'test', $1)", []spec{newTask("a")})
	f.advanceClock("1 day")
	require.Equal(t, 1, queryValue[int](f, "select tq.fire_schedules()"))
	require.Contains(t, queryValue[string](f, "select last_error from tq.schedule where name = 'a'"), "is full")
}
