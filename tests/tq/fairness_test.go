package tq_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-engine/muster/runner"
)

func withPriority(p int) runner.Process { return runner.Process{Type: "test", Priority: p} }

func TestClaim_OrdersByPriorityAcrossQueues(t *testing.T) {
	f := newFixture(t)
	f.submitAs(withPriority(3), newTasks("d", 1, "light")...)
	f.submitAs(withPriority(2), newTasks("c", 2, "heavy")...)
	f.submitAs(withPriority(-1), newTasks("a", 2, "heavy")...)
	f.submitAs(withPriority(1), newTasks("b", 2, "light")...)
	require.Equal(t, []string{"a1", "a2", "b1", "b2", "c1", "d1"}, listNames(f.claim(10)))
}

func TestClaim_IsRoundRobinAcrossProcesses(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.set_queue('default', 1)")
	f.submit(newTasks("a", 3, "")...)
	f.submit(newTasks("b", 3, "")...)
	f.complete(f.claimOnly("a1"))
	f.submit(newTasks("c", 2, "")...)
	require.Equal(t, []string{"b1", "a2", "c1", "b2", "a3", "c2", "b3"}, f.drain(10))
}

func TestClaim_RoundRobinIgnoresTaskTypeCount(t *testing.T) {
	f := newFixture(t)
	for _, batch := range []int{1, 2} {
		f.submit(spec{Name: "a1", Type: "x"}, spec{Name: "a2", Type: "y"}, spec{Name: "a3", Type: "z"})
		f.submit(newTasks("b", 3, "")...)
		order := f.drain(batch)
		for pair := range slices.Chunk(order, 2) {
			require.NotEqual(t, pair[0][0], pair[1][0], "%v", order)
		}
	}
}

// The reference model dequeues one task at a time, round-robin within each priority.
func TestClaim_BatchMatchesSingleClaims(t *testing.T) {
	f := newFixture(t)
	type process struct {
		priority int
		tasks    []spec
	}
	rapid.Check(t, func(r *rapid.T) {
		tx, err := f.pool.Begin(t.Context())
		require.NoError(r, err)
		defer func() { require.NoError(r, tx.Rollback(t.Context())) }()
		f := fixture{t, tx, f.pool}

		var readyQueue []process
		for i := range rapid.IntRange(1, 5).Draw(r, "processes") {
			p := process{rapid.IntRange(0, 1).Draw(r, "priority"), newTasks(string(rune('a'+i)), rapid.IntRange(1, 80).Draw(r, "tasks"), "")}
			f.submitAs(withPriority(p.priority), p.tasks...)
			readyQueue = append(readyQueue, p)
		}
		for range 4 {
			n := rapid.IntRange(1, 100).Draw(r, "claim")
			var expected []string
			for len(expected) < n && len(readyQueue) > 0 {
				slices.SortStableFunc(readyQueue, func(a, b process) int { return a.priority - b.priority })
				p := readyQueue[0]
				expected, readyQueue = append(expected, p.tasks[0].Name), readyQueue[1:]
				if len(p.tasks) > 1 {
					readyQueue = append(readyQueue, process{p.priority, p.tasks[1:]})
				}
			}
			require.ElementsMatch(r, expected, listNames(f.claim(n)))
		}
	})
}

func TestPriority_AgingChangesOnlyEffectivePriority(t *testing.T) {
	f := newFixture(t)
	old := f.submitAs(withPriority(20), newTask("old"))
	f.advanceClock("31 minutes")
	f.submit(newTask("new"))
	f.exec("select tq.watchdog()")
	f.exec("select tq.watchdog()")
	require.Equal(t, []int{20, -10}, queryValue[[]int](f, "select array[priority, effective_priority] from tq.process where id = $1", old))
	require.Equal(t, []string{"old", "new"}, f.drain(1))
}

func TestPriority_RisesAsDeadlineApproaches(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.configure('aging_step', '0')")
	id := f.submitAs(runner.Process{Type: "test", Deadline: time.Now().Add(25 * time.Hour)}, newTask("a"))
	var priorities []int
	for _, step := range []string{"0", "2 hours", "18 hours", "270 minutes"} {
		f.advanceClock(step)
		f.exec("select tq.register_runner('r', '{x}'), tq.watchdog()")
		priorities = append(priorities, queryValue[int](f, "select effective_priority from tq.process where id = $1", id))
	}
	require.Equal(t, []int{0, -10, -25, -50}, priorities)
}

func TestPriority_LeaderInheritsFollowerDeadline(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.configure('aging_step', '0'), tq.pause('default')")
	f.submitAs(withPriority(-5), newTask("other"))
	f.submit(newSharedTask("s"))
	f.submitAs(runner.Process{Type: "test", Deadline: time.Now().Add(25 * time.Hour)}, newSharedTask("s"))
	require.Empty(t, f.claim(1))
	f.advanceClock("2 hours")
	f.exec("select tq.watchdog(), tq.resume('default')")
	require.Equal(t, "s other", strings.Join(f.drain(1), " "))
}
