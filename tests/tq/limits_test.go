package tq_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

func TestQueueLimit_AppliesImmediately(t *testing.T) {
	f := newFixture(t)
	f.submit(newTasks("t", 10, "heavy")...)
	running := f.claim(10)
	require.Len(t, running, 3)
	f.exec("select tq.set_queue('heavy', 4)")
	require.Len(t, f.claim(10), 1)
	f.exec("select tq.set_queue('heavy', 2)")
	f.complete(running[:2]...)
	require.Empty(t, f.claim(10))

	f.exec("select tq.set_queue('heavy', null), tq.pause('heavy')")
	require.Empty(t, f.claim(10))
	f.exec("select tq.resume('heavy')")
	require.Len(t, f.claim(10), 6)
	require.ErrorContains(t, f.tryExec("select tq.pause('haevy')"), `no queue "haevy"`)
}

func TestProcessLimit_AppliesToExistingProcesses(t *testing.T) {
	f := newFixture(t)
	f.submit(newTask("a1"), newTask("a2", "a1"))
	first := f.claimOnly("a1")
	f.submitAs(withPriority(1), newTask("c1"))
	f.submit(newTask("b1"), newTask("b2"))
	tx, commit := f.beginTransaction()
	tx.submitAs(withPriority(2), newTask("d1"))
	f.exec("select tq.set_process_limit('test', 1)")
	commit()

	require.Empty(t, f.claim(10))
	f.complete(first)
	f.complete(f.claimOnly("a2"))
	second := f.claim(10)
	require.Equal(t, []string{"b1", "b2"}, listNames(second))
	f.complete(second...)
	f.complete(f.claimOnly("c1"))
	f.complete(f.claimOnly("d1"))
	f.requireIdle()
}

func TestBacklogLimit_RejectsSubmit(t *testing.T) {
	f := newFixture(t)
	keyed := runner.Process{Type: "test", IdempotencyKey: "k"}
	id := f.submitAs(keyed, newTask("a"))
	f.exec("select tq.set_backlog_limit('test', 2)")
	f.submit(newTask("b"))
	require.ErrorContains(t, f.tryExec("select tq.submit('test', $1)", []spec{newTask("c")}), `backlog of "test" is full`)
	require.Equal(t, id, f.submitAs(keyed, newTask("a")))
	f.cancel(id)
	f.submit(newTask("c"))
}

func TestLimits_CountUncommittedClaims(t *testing.T) {
	for _, limit := range []string{"set_queue('default', 1)", "set_process_limit('test', 1)"} {
		t.Run(limit, func(t *testing.T) {
			f := newFixture(t)
			f.exec("select tq." + limit)
			f.submit(newTask("a"))
			f.submit(newTask("b"))
			f.runOverlapping(func(f fixture) { f.claimOnly("a") }, func(f fixture) { assert.Empty(t, f.claim(10)) })
		})
	}
}

// pinConnection returns a fixture that uses one session, whose query plans are cached.
// It disables autovacuum, which would invalidate those plans, lock the tables and update their statistics at random times.
func (f fixture) pinConnection() fixture {
	f.exec(queryValue[string](f, `select string_agg(format('alter table %s set (autovacuum_enabled = off)', oid::regclass), '; ')
		from pg_class where relnamespace = 'tq'::regnamespace and relkind = 'r'`))
	conn, err := f.pool.Acquire(f.Context())
	require.NoError(f, err)
	f.Cleanup(conn.Release)
	return fixture{f.T, conn, f.pool}
}

// measureCost runs a statement and returns the number of buffer pages that it accessed, which does not vary with load.
func (f fixture) measureCost(sql string) int {
	f.Helper()
	var explained []struct {
		Plan struct {
			Hit  int `json:"Shared Hit Blocks"`
			Read int `json:"Shared Read Blocks"`
		}
	}
	require.NoError(f, json.Unmarshal(queryValue[[]byte](f, "explain (analyze, buffers, format json) "+sql), &explained))
	return explained[0].Plan.Hit + explained[0].Plan.Read
}

// measureMinCost returns the minimum of three measurements. A session replans, at ten times the
// normal cost, whenever a test in another database causes many catalog invalidations.
func measureMinCost(cost func(try int) int) int { return min(cost(0), cost(1), cost(2)) }

// claimAndComplete claims and completes one task in one statement.
const claimAndComplete = "select tq.complete(array_agg(task_id), array_agg(attempt)) from tq.claim('test', '{x}', 1)"

// maxCost is about twice the pages that claimAndComplete accesses in a queue with no backlog.
const maxCost = 300

func (f fixture) submitMany(processType string, copies int, tasks ...spec) {
	_, err := runner.SubmitMany(f.Context(), f.db, processType, 0, slices.Repeat([][]spec{tasks}, copies))
	require.NoError(f, err)
}

func TestQueryPlans_FromTinyTablesScaleToLargeBacklog(t *testing.T) {
	for _, initialCount := range []int{0, 1} {
		t.Run(fmt.Sprint(initialCount, " initial processes"), func(t *testing.T) {
			f := newFixture(t).pinConnection()
			graph := []spec{newTask("a"), newSharedTask("b", "a"), newTask("c", "b")}
			f.submitMany("test", initialCount, graph...)
			f.exec("vacuum analyze")
			for range 10 {
				f.submit(graph...)
				f.cancel(f.submit(graph...))
				f.drain(1)
			}
			f.submitMany("test", 10_000, graph...)
			f.submit(newTasks("big", 20_000, "")...)

			const submit = `select tq.submit('test', '[{"name": "a", "type": "x"}]')`
			require.Less(t, measureMinCost(func(int) int { return f.measureCost(claimAndComplete) }), maxCost)
			require.Less(t, measureMinCost(func(try int) int { return f.measureCost(fmt.Sprintf("select tq.cancel(%d)", 5000+try)) }), maxCost)
			require.Less(t, measureMinCost(func(int) int { return f.measureCost(submit) }), maxCost)
			require.Len(t, f.claim(7), 7)
		})
	}
}

func TestClaim_CostIsIndependentOfBlockedBacklog(t *testing.T) {
	f := newFixture(t).pinConnection()
	f.submitMany("test", 5000, newTasks("behind a queue", 10, "heavy")...)
	f.submitMany("auto_gather", 5000, newTasks("behind a process limit", 10, "")...)
	require.Len(t, f.claim(100), 3+2*10)

	require.Less(t, measureMinCost(func(int) int {
		id := f.submit(newTask("elsewhere"))
		cost := f.measureCost(claimAndComplete)
		require.Equal(t, "COMPLETED", f.getStatus(id))
		return cost
	}), maxCost)
}

func TestCompact_RestoresClaimCostUnderOldSnapshot(t *testing.T) {
	f := newFixture(t).pinConnection()
	old, _ := f.beginTransaction()
	old.exec("set transaction isolation level repeatable read")
	old.exec("select from tq.process")

	f.submitMany("test", 15_000, newTask("a"))
	require.Len(t, f.drain(1000), 15_000)
	f.submitMany("test", 6, newTask("a"))
	claimCost := func(int) int { return f.measureCost(claimAndComplete) }
	require.Greater(t, measureMinCost(claimCost), maxCost)

	f.exec("select pg_stat_force_next_flush()")
	require.Positive(t, queryValue[int](f, "select tq.compact()"))
	require.Less(t, measureMinCost(claimCost), maxCost)
	f.requireIdle()
}
