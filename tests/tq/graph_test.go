package tq_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

func TestComplete_PassesResultsToChildren(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("d", "b", "c", "c"), newTask("b", "a"), newTask("c", "a"), newTask("a"))
	require.Equal(t, "d:NEW b:NEW c:NEW a:READY", f.getTaskStatuses(id))
	require.Equal(t, "NEW", f.getStatus(id))

	f.complete(f.claimOnly("a"))
	require.Equal(t, "IN_PROGRESS", f.getStatus(id))
	f.complete(f.claim(2)...)
	last := f.claimOnly("d")
	require.JSONEq(t, `{"b": "b", "c": "c"}`, last.Inputs)
	f.complete(last)

	require.NoError(t, f.waitForProcess(id))
	result, err := runner.Result[string](t.Context(), f.db, id, "d")
	require.NoError(t, err)
	require.Equal(t, "d", result)
	f.requireIdle()
}

func TestComplete_ConcurrentParentsReleaseChild(t *testing.T) {
	f := newFixture(t)
	f.submit(newTask("a"), newTask("b"), newTask("child", "a", "b"))
	parents := f.claim(2)
	f.runOverlapping(func(f fixture) { f.complete(parents[0]) }, func(f fixture) { f.complete(parents[1]) })
	require.Equal(t, []string{"child"}, f.drain(10))
	f.requireIdle()
}

func TestSubmit_RejectsInvalidGraphs(t *testing.T) {
	f := newFixture(t)
	for tasks, message := range map[string]string{
		`[]`:              "at least one task",
		`{"name": "a"}`:   "JSON array",
		`[1]`:             "task 1 must be a JSON object",
		`[{"type": "x"}]`: `task 1 needs a "name"`,
		`[{"name": "a"}]`: `task "a" needs a "type"`,
		`[{"name": "a", "type": "x"}, {"name": "a", "type": "x"}]`: `task "a" has the same name`,
		`[{"name": "a", "type": "x", "afetr": []}]`:                `unknown key "afetr"`,
		`[{"name": "a", "type": "x", "after": "b"}]`:               "array of names",
		`[{"name": "a", "type": "x", "after": [null]}]`:            "array of names",
		`[{"name": "a", "type": "x", "after": ["b"]}]`:             `unknown task "b"`,
		`[{"name": "a", "type": "x", "after": ["a"]}]`:             "cycle",
		`[{"name": "a", "type": "x", "queue": "haevy"}]`:           `queue "haevy"`,
		`[{"name": "a", "type": "x", "attempts": 0}]`:              `"attempts"`,
		`[{"name": "a", "type": "x", "share": true}]`:              `"share"`,
		`[{"name": "a", "type": "x", "share": "soon"}]`:            `interval: "soon"`,
		`[{"name": "a", "type": "x", "share": "1000000 years"}]`:   `"share"`,
		`[{"name": "a", "type": "x", "time_limit": "0"}]`:          `"time_limit"`,
		`[{"name": "a", "type": "x", "time_limit": "400000 y"}]`:   `"time_limit"`,
		`[{"name": "r", "type": "x"}, {"name": "a", "type": "x", "after": ["r", "b"]},
		  {"name": "b", "type": "x", "after": ["a"]}]`: `cycle, so "a"`,
	} {
		assert.ErrorContains(t, f.tryExec("select tq.submit('test', $1)", tasks), message, tasks)
	}
	require.Zero(t, queryValue[int](f, "select count(*) from tq.process"))
}

func TestSubmit_TreatsNullAsAbsentKey(t *testing.T) {
	f := newFixture(t)
	f.exec(`select tq.submit('test', '[{"name": "a", "type": "x", "params": null, "after": null, "queue": null,
		"share": null, "attempts": null, "time_limit": null}]')`)
	require.Equal(t, []string{"a"}, f.drain(1))
	f.requireIdle()
}

func TestSubmit_UncommittedDoesNotBlock(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.set_process_limit('test', 5)")
	tx, commit := f.beginTransaction()
	tx.submit(newSharedTask("a"), newTask("b"))

	f.submit(newSharedTask("a"))
	require.Equal(t, []string{"a"}, f.drain(10))
	f.exec("select tq.watchdog(), tq.compact(0), tq.purge(), tq.set_queue('default', 4)")
	commit()
	require.Equal(t, []string{"b"}, f.drain(10))
	f.requireIdle()
}

func TestSubmit_DeduplicatesByIdempotencyKey(t *testing.T) {
	f := newFixture(t)
	keyed := runner.Process{Type: "test", IdempotencyKey: "k"}
	var first, second int64
	f.runOverlapping(func(f fixture) { first = f.submitAs(keyed, newTask("a")) }, func(f fixture) { second = f.submitAs(keyed, newTask("b")) })
	require.Equal(t, first, second)
	require.NotEqual(t, first, f.submitAs(runner.Process{Type: "other", IdempotencyKey: "k"}, newTask("c")))
	require.Equal(t, []string{"a", "c"}, f.drain(10))
}

func TestSubmit_DelaysUntilStartTime(t *testing.T) {
	f := newFixture(t)
	f.submitAs(runner.Process{Type: "test", StartAt: time.Now().Add(time.Hour)}, newTask("a"), newSharedTask("b"))
	require.Empty(t, f.claim(10))
	f.advanceClock("61 minutes")
	require.ElementsMatch(t, []string{"a", "b"}, f.drain(10))
	f.requireIdle()
}

func TestSubmitMany_KeepsGraphsIndependent(t *testing.T) {
	f := newFixture(t)
	ids, err := runner.SubmitMany(t.Context(), f.db, "test", 0, [][]spec{{newTask("a"), newTask("b", "a")}, {newTask("a", "b"), newTask("b")}})
	require.NoError(t, err)
	require.Equal(t, "a:READY b:NEW", f.getTaskStatuses(ids[0]))
	require.Equal(t, "a:NEW b:READY", f.getTaskStatuses(ids[1]))
	require.Len(t, f.drain(10), 4)
	f.requireIdle()
}

func TestBatch_GroupsItemsIntoTasks(t *testing.T) {
	f := newFixture(t)
	require.JSONEq(t,
		`[{"name": "m 1", "type": "x", "params": {"k": 0, "items": [1, 2]}}, {"name": "m 2", "type": "x", "params": {"k": 0, "items": [3]}}]`,
		queryValue[string](f, `select tq.batch('{"name": "m", "type": "x", "params": {"k": 0}}', '[1, 2, 3]', 2)::text`))
}

func TestAddParents_FreesSlotWithoutUsingAttempt(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.set_queue('default', 1)")
	id := f.submit(newTask("first"), spec{Name: "main", Type: "x", After: []string{"first"}, Attempts: 1})
	f.complete(f.claimOnly("first"))

	var stale claimedTask
	for round := range 3 {
		stale = f.claimOnly("main")
		a, b := fmt.Sprint("a", round), fmt.Sprint("b", round)
		require.True(t, f.addParents(stale, newTask(b, a), newSharedTask(a)))
		f.complete(f.claimOnly(a))
		f.complete(f.claimOnly(b))
	}
	main := f.claimOnly("main")
	require.JSONEq(t, `{"first": "first", "a0": "a0", "b0": "b0", "a1": "a1", "b1": "b1", "a2": "a2", "b2": "b2"}`, main.Inputs)
	require.False(t, f.addParents(stale, newTask("late")))
	require.ErrorContains(t, f.tryExec(`select tq.add_parents($1, $2, '[{"name": "a0", "type": "x"}]')`, main.ID, main.Attempt),
		`already has a parent named "a0"`)
	f.complete(main)
	require.NoError(t, f.waitForProcess(id))
	f.requireIdle()
}

func TestWait_ReportsCauseOfFailure(t *testing.T) {
	f := newFixture(t)
	require.ErrorContains(t, f.waitForProcess(404), "there is no process 404")
	id := f.submit(newTask("a"))
	require.ErrorContains(t, f.tryExec("call tq.wait($1, '10 ms')", id), "is still NEW")
	f.fail(f.claimOnly("a"), true)
	require.ErrorContains(t, f.waitForProcess(id), "ERROR: a failed")
	id = f.submit(newTask("a"))
	f.cancel(id)
	require.ErrorContains(t, f.waitForProcess(id), "was cancelled")
}

func TestWait_WorksInsideProcedure(t *testing.T) {
	f := newFixture(t)
	f.startRunner(runner.Config{}, noopHandler)
	f.exec(`create procedure public.work() language plpgsql as $$
		declare id bigint := tq.submit('test', '[{"name": "a", "type": "x"}]');
		begin call tq.wait(id, '1 minute'); end $$`)
	f.exec("call public.work()")
	f.requireIdle()
}

func TestClaim_RequiresReadCommitted(t *testing.T) {
	f := newFixture(t)
	tx, _ := f.beginTransaction()
	tx.exec("set transaction isolation level repeatable read")
	tx.submit(newTask("a"))
	require.ErrorContains(t, tx.tryExec("select tq.claim('test', '{x}', 1)"), "read committed")
}
