package tq_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

func TestFail_BacksOffUntilAttemptsAreExhausted(t *testing.T) {
	f := newFixture(t)
	f.advanceClock("0")
	id := f.submit(newTask("a"))
	for _, delay := range []struct{ least, spread string }{{"0.7 seconds", "0.3 seconds"}, {"1.4 seconds", "0.6 seconds"}} {
		require.True(t, f.fail(f.claimOnly("a"), false))
		f.advanceClock(delay.least)
		require.Empty(t, f.claim(1))
		f.advanceClock(delay.spread)
	}
	last := f.claimOnly("a")
	require.Equal(t, 3, last.Attempt)
	f.fail(last, false)
	require.ErrorContains(t, f.waitForProcess(id), "a failed")
	f.requireIdle()
}

func TestRetry_ResumesFromFailedTask(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("a"), newTask("b", "a"), newTask("c", "a"), newTask("d", "a", "b", "c"))
	f.complete(f.claimOnly("a"))
	running := f.claim(2)
	require.ErrorContains(t, f.tryExec("select tq.retry($1)", id), "is IN_PROGRESS")
	f.fail(running[0], true)
	require.Equal(t, "a:COMPLETED b:FAILED c:CANCELLED d:CANCELLED", f.getTaskStatuses(id))

	f.exec("select tq.retry($1)", id)
	again := f.claim(10)
	require.Equal(t, []string{"b", "c"}, listNames(again))
	require.Zero(t, f.complete(running...))
	f.complete(again...)
	require.Equal(t, []string{"d"}, f.drain(10))
	require.NoError(t, f.waitForProcess(id))
	f.requireIdle()
}

func TestHeartbeat_RenewsOnlyListedLeases(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("a"), newTask("b"))
	a := f.claim(2)[0]
	f.advanceClock("20 seconds")
	require.Zero(t, queryValue[int](f, "select count(*) from tq.heartbeat(array[$1::bigint], '{1}')", a.ID))
	f.advanceClock("20 seconds")
	f.exec("select tq.watchdog()")
	require.Equal(t, "a:IN_PROGRESS b:READY", f.getTaskStatuses(id))
}

func TestFencing_IgnoresStaleAttempt(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("a"))
	stale := f.claimOnly("a")
	f.advanceClock("31 seconds")
	f.exec("select tq.watchdog()")

	reportAll := func() {
		const row = "select t::text from tq.task t"
		before := queryValue[string](f, row)
		f.advanceClock("1 second")
		require.Zero(t, f.complete(stale))
		require.False(t, f.fail(stale, true))
		require.False(t, f.addParents(stale, newTask("p")))
		require.False(t, queryValue[bool](f, "select tq.holds($1, 1) or tq.release($1, 1)", stale.ID))
		require.Equal(t, stale.ID, queryValue[int64](f, "select task_id from tq.heartbeat(array[$1::bigint], '{1}')", stale.ID))
		require.Equal(t, before, queryValue[string](f, row))
	}
	reportAll()
	current := f.claimOnly("a")
	reportAll()
	f.complete(current)
	reportAll()
	require.NoError(t, f.waitForProcess(id))
}

func TestWatchdog_KeepsConcurrentlyCompletedTask(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("a"))
	late := f.claimOnly("a")
	f.advanceClock("31 seconds")
	f.runOverlapping(func(f fixture) { f.complete(late) }, func(f fixture) { f.exec("select tq.watchdog()") })
	require.Equal(t, "a:COMPLETED", f.getTaskStatuses(id))
	f.requireIdle()
}

func TestHolds_LocksTaskUntilTransactionEnds(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("a"))
	a := f.claimOnly("a")
	f.runOverlapping(func(f fixture) { assert.True(t, queryValue[bool](f, "select tq.holds($1, 1)", a.ID)) }, func(f fixture) { f.cancel(id) })
	require.False(t, queryValue[bool](f, "select tq.holds($1, 1)", a.ID))
}

func TestFail_CancelsTasksInEveryState(t *testing.T) {
	f := newFixture(t)
	f.advanceClock("0")
	f.exec("select tq.set_process_limit('test', 2)")
	other := f.submit(newSharedTask("follows"))
	leader := f.claimOnly("follows")
	id := f.submit(append(newTasks("ready", 40, "heavy"),
		newTask("done"), newTask("running"), newTask("backs off"), newTask("adds"), newTask("fails"), newTask("new", "running"), newSharedTask("follows"))...)
	byName := map[string]claimedTask{}
	for _, t := range f.claim(100) {
		byName[t.Name] = t
	}
	f.complete(byName["done"])
	f.fail(byName["backs off"], false)
	f.addParents(byName["adds"], newTask("added"))
	f.fail(byName["fails"], true)

	require.Equal(t, "FAILED", f.getStatus(id))
	require.Equal(t, "COMPLETED done,FAILED fails",
		queryValue[string](f, "select string_agg(status || ' ' || name, ',' order by id) from tq.task where process_id = $1 and status <> 'CANCELLED'", id))
	f.complete(leader)
	require.NoError(t, f.waitForProcess(other))
	f.requireIdle()
}

func TestWatchdog_FailsTaskThatRepeatedlyLosesItsRunner(t *testing.T) {
	f := newFixture(t)
	id := f.submit(spec{Name: "a", Type: "x", Attempts: 2})
	for range 2 {
		f.claimOnly("a")
		f.advanceClock("31 seconds")
		f.exec("select tq.watchdog()")
	}
	require.ErrorContains(t, f.waitForProcess(id), `runner "test" was lost`)
	require.Equal(t, "FAILED", f.getStatus(id))
	f.requireIdle()
}

func TestWatchdog_EnforcesTimeLimit(t *testing.T) {
	f := newFixture(t)
	id := f.submit(spec{Name: "a", Type: "x", Attempts: 1, TimeLimit: 10 * time.Second})
	f.claimOnly("a")
	f.advanceClock("11 seconds")
	f.exec("select tq.watchdog()")
	require.ErrorContains(t, f.waitForProcess(id), "time limit")
	require.Equal(t, "a:TIMEOUT", f.getTaskStatuses(id))
	f.requireIdle()
}

func TestWatchdog_TimesOutOnlyUnhandledTaskTypes(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.pause('heavy')")
	unhandled, handled := f.submit(spec{Name: "a", Type: "unhandled"}), f.submit(newTask("a"))
	paused := f.submitAs(runner.Process{Type: "test"}, spec{Name: "a", Type: "unhandled", Queue: "heavy"})
	f.advanceClock("25 hours")
	f.exec("select tq.register_runner('r', '{x}'), tq.watchdog()")
	require.ErrorContains(t, f.waitForProcess(unhandled), `no runner claimed the task of type "unhandled"`)
	require.Equal(t, []string{"TIMEOUT", "NEW", "NEW"}, []string{f.getStatus(unhandled), f.getStatus(handled), f.getStatus(paused)})
}
