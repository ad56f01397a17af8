package tq_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

var seedCount = flag.Uint64("seeds", 2, "how many seeds the random test of the queue tries")

// randomClient performs random operations on the queue, concurrently with other randomClients.
type randomClient struct {
	fixture
	*rand.Rand
	claimedTasks []claimedTask
}

func (c *randomClient) newGraph(prefix string) []spec {
	tasks := make([]spec, 1+c.IntN(6))
	if c.IntN(25) == 0 {
		tasks = make([]spec, 80) // more than one entry of the ready queue holds
	}
	for i := range tasks {
		tasks[i] = spec{
			Name:   fmt.Sprint(prefix, i),
			Type:   []string{"x", "x", "y"}[c.IntN(3)],
			Queue:  []string{"heavy", "light", "default", "default"}[c.IntN(4)],
			Params: c.IntN(6),
		}
		if c.IntN(2) == 0 {
			tasks[i].Share = 10 * time.Second
		}
		for range min(i, c.IntN(3)) {
			tasks[i].After = append(tasks[i].After, tasks[c.IntN(min(i, 3))].Name)
		}
	}
	return tasks
}

// takeClaimed removes up to maxCount random tasks from claimedTasks, and returns them.
func (c *randomClient) takeClaimed(maxCount int) []claimedTask {
	c.Shuffle(len(c.claimedTasks), func(i, j int) { c.claimedTasks[i], c.claimedTasks[j] = c.claimedTasks[j], c.claimedTasks[i] })
	n := min(maxCount, len(c.claimedTasks))
	taken := c.claimedTasks[:n:n]
	c.claimedTasks = c.claimedTasks[n:]
	return taken
}

func (c *randomClient) runRandomOperation() {
	switch percentile := c.IntN(100); {
	case percentile < 12:
		c.submitAs(runner.Process{Type: []string{"test", "auto_gather"}[c.IntN(2)], Priority: c.IntN(3)}, c.newGraph("t")...)
	case percentile < 45:
		c.claimedTasks = append(c.claimedTasks, c.claim(1+c.IntN(8))...)
	case percentile < 72:
		c.complete(c.takeClaimed(1 + c.IntN(8))...)
	case percentile < 79:
		for _, t := range c.takeClaimed(1) {
			c.fail(t, c.IntN(3) == 0)
		}
	case percentile < 86:
		for _, t := range c.takeClaimed(1) {
			c.addParents(t, c.newGraph(fmt.Sprintf("%s/%d.", t.Name, t.Attempt))...)
		}
	case percentile < 91:
		c.exec("select tq.cancel(id) from tq.process where date_finished is null order by id offset $1 limit 1", c.IntN(10))
	case percentile < 93:
		err := c.tryExec("select tq.retry(max(id)) from tq.process where status in ('FAILED', 'CANCELLED') having count(*) > 0")
		if err != nil {
			assert.ErrorContains(c, err, "SQLSTATE 55", "only a process in the wrong state may be rejected")
		}
	case percentile < 95:
		c.exec("select tq.forget(task_id => max(id)) from tq.task where share_key is not null")
	case percentile < 96:
		c.exec("select tq.compact(0)")
		c.exec("analyze (skip_locked) tq.task_record, tq.process, tq.share")
	default:
		c.takeClaimed(1) // simulates a runner crash
		c.advanceClock("11 seconds")
		c.exec("select tq.watchdog()")
	}
}

// selectViolations returns the violated invariants. It must be empty after every commit.
const selectViolations = `select array_remove(array[
	(select 'queue over its limit' from tq.queue q
		where max_running < (select count(*) from tq.task t where t.queue = q.name and t.status = 'IN_PROGRESS') limit 1),
	(select 'process type over its limit' from tq.process_limit l
		where max_running < (select count(*) from tq.process p where p.type = l.type and p.status = 'IN_PROGRESS') limit 1),
	(select 'task ahead of its parent' from tq.task_record t join tq.task_record p on p.id = any (t.parents)
		where t.status = 'READY' and p.status <> 'COMPLETED' limit 1),
	(select 'completed process with an incomplete task' from tq.process p join tq.task_record t on t.process_id = p.id
		where p.status = 'COMPLETED' and t.status <> 'COMPLETED' limit 1),
	(select 'READY tasks and the ready queue differ'
		where array(select id from tq.task where status = 'READY' order by 1)
			<> array(select unnest(task_ids) from tq.ready_queue_entry union all select unnest(task_ids) from tq.ready_queue_overflow order by 1)
		or (select count(*) from tq.task where status = 'READY') <> (select coalesce(sum(task_count), 0) from tq.ready_queue_entry))
], null)`

// No statement is retried, so a deadlock fails the test.
func TestQueue_RandomConcurrentOperationsKeepInvariants(t *testing.T) {
	for seed := range *seedCount {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			f.exec("select tq.configure('aging_interval', '1 minute')")
			var clients sync.WaitGroup
			for i := range uint64(5) {
				clients.Go(func() {
					c := randomClient{fixture: f, Rand: rand.New(rand.NewPCG(seed, i))}
					for step := range 250 {
						c.runRandomOperation()
						if step%5 == 0 {
							assert.Empty(t, queryValue[[]string](f, selectViolations))
						}
					}
				})
			}
			clients.Wait()

			for range 2 {
				f.advanceClock("1 minute")
				f.exec("select tq.watchdog()")
				f.drain(50)
			}
			f.requireIdle()
			require.Positive(t, queryValue[int](f, "select count(*) from tq.task where status = 'COMPLETED'"))
		})
	}
}
