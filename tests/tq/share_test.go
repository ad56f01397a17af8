package tq_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

func (f fixture) getServedBy(processID int64) string {
	return queryValue[string](f, "select string_agg(served_by, ' ' order by id) from tq.task_time where process_id = $1", processID)
}

func TestSharedTask_RunsOnceAndIsCached(t *testing.T) {
	f := newFixture(t)
	owner, follower := f.submit(newSharedTask("s")), f.submit(newSharedTask("s"), newTask("child", "s"))
	f.complete(f.claimOnly("s"))
	child := f.claimOnly("child")
	require.JSONEq(t, `{"s": "s"}`, child.Inputs)
	f.complete(child)

	f.advanceClock("59 minutes")
	hit := f.submit(newSharedTask("s"))
	require.Empty(t, f.claim(1))
	require.NoError(t, f.waitForProcess(hit))
	require.Equal(t, []string{"handler", "leader handler", "cache"},
		[]string{f.getServedBy(owner), f.getServedBy(follower), f.getServedBy(hit)})

	f.advanceClock("2 minutes")
	f.submit(newSharedTask("s"))
	require.Equal(t, []string{"s"}, f.drain(1))
	f.requireIdle()
}

func TestSharedTask_KeyCoversTypeParamsAndInputs(t *testing.T) {
	f := newFixture(t)
	countExecutions := func(tasks string) int {
		f.exec("select tq.submit('test', $1)", tasks)
		return len(f.drain(10))
	}
	require.Equal(t, 1, countExecutions(`[{"name": "a", "type": "x", "share": "1 hour", "params": {"p": 1, "q": 2}}]`))
	require.Equal(t, 0, countExecutions(`[{"name": "b", "type": "x", "share": "1 hour", "params": {"q": 2, "p": 1}}]`))
	require.Equal(t, 1, countExecutions(`[{"name": "a", "type": "y", "share": "1 hour", "params": {"p": 1, "q": 2}}]`))
	require.Equal(t, 1, countExecutions(`[{"name": "a", "type": "x", "share": "1 hour", "params": {"p": 1, "q": 3}}]`))
	withInput := `[{"name": "i", "type": "x"}, {"name": "a", "type": "x", "share": "1 hour", "params": {"p": 1, "q": 2}, "after": ["i"]}]`
	require.Equal(t, 2, countExecutions(withInput))
	require.Equal(t, 1, countExecutions(withInput))
}

func TestSharedTask_CacheHitNeedsNoSlot(t *testing.T) {
	f := newFixture(t)
	f.submit(newSharedTask("s"))
	f.drain(1)
	f.exec("select tq.set_queue('default', 0)")
	id := f.submit(newSharedTask("s"))
	require.Empty(t, f.claim(1))
	require.Equal(t, "COMPLETED", f.getStatus(id))
}

func TestSharedTask_LongChainOfCacheHits(t *testing.T) {
	f := newFixture(t)
	chain := []spec{newSharedTask("0")}
	for i := 1; i < 100; i++ {
		chain = append(chain, newSharedTask(fmt.Sprint(i), fmt.Sprint(i-1)))
	}
	f.submit(chain...)
	require.Len(t, f.drain(1), 100)
	f.submit(chain...)
	require.Empty(t, f.drain(1))
	f.requireIdle()
}

func TestForget_InvalidatesCachedAndRunningTasks(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newSharedTask("s"))
	f.drain(1)
	require.Equal(t, 1, queryValue[int](f, "select tq.forget($1)", id))

	f.submit(newSharedTask("s"))
	follower := f.submit(newSharedTask("s"))
	leader := f.claimOnly("s")
	f.exec("select tq.forget(task_id => $1)", leader.ID)
	f.complete(leader)
	require.Equal(t, "COMPLETED", f.getStatus(follower))

	f.submit(newSharedTask("s"))
	require.Equal(t, []string{"s"}, f.drain(1))
}

func TestSharedTask_FollowerJoinsDuringUncommittedCompletion(t *testing.T) {
	f := newFixture(t)
	f.submit(newSharedTask("s"))
	leader := f.claimOnly("s")
	f.runOverlapping(func(f fixture) { f.complete(leader) }, func(f fixture) {
		f.submit(newSharedTask("s"))
		require.Empty(t, f.claim(1))
	})
	f.requireIdle()
}

func TestSharedTask_FollowersSurviveOwnerTermination(t *testing.T) {
	// Each function moves the owner's shared task to a state, and returns the tasks that are still running.
	states := map[string]func(f fixture, leader claimedTask) []claimedTask{
		"running": func(_ fixture, leader claimedTask) []claimedTask { return []claimedTask{leader} },
		"ready": func(f fixture, leader claimedTask) []claimedTask {
			f.exec("select tq.release($1, $2)", leader.ID, leader.Attempt)
			return nil
		},
		"backing off": func(f fixture, leader claimedTask) []claimedTask { f.fail(leader, false); return nil },
		"waiting for parents": func(f fixture, leader claimedTask) []claimedTask {
			f.addParents(leader, newSharedTask("p"), newTask("q", "p"))
			return nil
		},
	}
	for state, enterState := range states {
		for _, finalStatus := range []string{"CANCELLED", "FAILED"} {
			t.Run(state+" "+finalStatus, func(t *testing.T) {
				f := newFixture(t)
				owner := f.submit(newTask("other"), newSharedTask("s"), newTask("child", "s"))
				follower := f.submit(newSharedTask("s"))
				tasks := f.claim(10)
				require.Equal(t, []string{"other", "s"}, listNames(tasks))
				running := enterState(f, tasks[1])

				if finalStatus == "CANCELLED" {
					f.cancel(owner)
				} else {
					f.fail(tasks[0], true)
				}
				require.Equal(t, len(running), f.complete(running...))
				f.advanceClock("1 minute")
				require.NotContains(t, f.drain(1), "child")
				require.Equal(t, "COMPLETED", f.getStatus(follower))
				require.Equal(t, finalStatus, f.getStatus(owner))
				f.requireIdle()
			})
		}
	}
}

func TestSharedTask_AddsParentsAfterCancelAndEndsWithLastFollower(t *testing.T) {
	f := newFixture(t)
	owner, first, second := f.submit(newSharedTask("s")), f.submit(newSharedTask("s")), f.submit(newSharedTask("s"))
	leader := f.claimOnly("s")
	f.cancel(owner)
	require.True(t, f.addParents(leader, newTask("p")))
	f.claimOnly("p")
	f.cancel(first)
	require.Equal(t, "s:NEW p:IN_PROGRESS", f.getTaskStatuses(owner))
	f.cancel(second)
	f.requireIdle()
}

func TestSharedTask_FailurePropagatesAndIsNotCached(t *testing.T) {
	f := newFixture(t)
	f.submit(newSharedTask("s"))
	follower := f.submit(newSharedTask("s"), newTask("child", "s"))
	f.addParents(f.claimOnly("s"), newTask("p"))
	f.fail(f.claimOnly("p"), true)
	require.ErrorContains(t, f.waitForProcess(follower), "p failed")
	f.requireIdle()

	f.submit(newSharedTask("s"))
	f.claimOnly("s")
}

func TestSharedTask_ParentDoesNotFollowItsChild(t *testing.T) {
	f := newFixture(t)
	f.submit(newSharedTask("s"))
	f.addParents(f.claimOnly("s"), newSharedTask("s"))
	require.Equal(t, []string{"s", "s"}, f.drain(1))
	f.requireIdle()
}

func TestSharedTask_LeaderAndParentsInheritPriority(t *testing.T) {
	f := newFixture(t)
	f.submitAs(runner.Process{Type: "test", Priority: 100}, newSharedTask("s"), newTask("own", "s"))
	f.addParents(f.claimOnly("s"), newTask("early"))
	f.submitAs(runner.Process{Type: "test", Priority: 50}, newTask("middle"))
	f.submit(newSharedTask("s"))

	early := f.claim(1)
	require.Equal(t, []string{"early"}, listNames(early))
	f.complete(early...)
	f.addParents(f.claim(1)[0], newTask("late"))
	require.Equal(t, []string{"late", "s", "middle", "own"}, f.drain(1))
	f.requireIdle()
}

func TestSharedTask_ProcessLimitDoesNotDeadlockFollower(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.set_process_limit('test', 1)")
	f.submit(newTask("a"), newSharedTask("s", "a"))
	f.submit(newTask("a"), newSharedTask("s", "a"))
	f.submit(newSharedTask("s"))
	require.Equal(t, []string{"a", "s", "a", "s"}, f.drain(10))
	f.requireIdle()
}

func TestPurge_KeepsInputsOfUnfinishedProcesses(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.configure('retention', '0')")
	owner := f.submit(newSharedTask("s"))
	id := f.submit(newSharedTask("s"), newTask("a", "s"), newTask("b", "a", "s"))
	leader := f.claimOnly("s")
	f.cancel(owner)
	require.Zero(t, queryValue[int](f, "select tq.purge()"))
	f.complete(leader)
	require.Equal(t, 1, queryValue[int](f, "select tq.purge()"))

	f.complete(f.claimOnly("a"))
	f.exec("select tq.purge()")
	last := f.claimOnly("b")
	require.JSONEq(t, `{"a": "a", "s": "s"}`, last.Inputs)
	f.complete(last)
	require.Equal(t, "COMPLETED", f.getStatus(id))

	f.advanceClock("2 hours")
	f.exec("select tq.purge()")
	require.Zero(t, queryValue[int](f, "select (select count(*) from tq.task) + (select count(*) from tq.share)"))
}
