// Package runner runs the tasks of the Postgres task queue tq.
//
// All scheduling is done in SQL: readiness, fairness, limits, sharing and
// retries. A runner only listens, claims, calls a handler and reports, so any
// number of them can serve one database.
//
//	r := runner.New(pool, runner.Config{})
//	runner.Handle(r, "square", func(ctx context.Context, task *runner.Task, n int) (int, error) {
//		return n * n, nil
//	})
//	go r.Run(ctx)
//
// Work is submitted as a process: a graph of tasks, each of which receives the
// results of its parents. [Submit] takes a transaction, so the
// process exists only if that transaction commits.
//
//	id, err := runner.Submit(ctx, tx, runner.Process{Type: "sums", Tasks: []runner.Spec{
//		{Name: "a", Type: "square", Params: 3},
//		{Name: "b", Type: "square", Params: 4},
//		{Name: "total", Type: "add", After: []string{"a", "b"}},
//	}})
//
// A handler ends in one of five ways:
//
//   - with a result, which completes the task;
//   - with an error or a panic, after which the task is retried with backoff;
//   - with [Permanent], which fails the task and its process at once;
//   - with [WaitFor], which adds parents and runs it again with their results;
//   - with [Snooze], which runs it again later.
//
// The runner's own connections work at any default isolation level and behind a
// transaction pooler. [github.com/muster-engine/muster/sql/connpool.Configure]
// does the same for the pool that you submit with.
//
// A task runs at least once, so handlers should be idempotent. Their context
// ends when the process is cancelled, the lease is lost or the time limit passes.
//
// # Implementation
//
// [Runner.Run] uses three connections. The claim loop (claim_loop.go, with its SQL
// in queue_calls.go) claims tasks, reports their outcomes and renews their leases.
// The listener (listen.go) wakes it on a notification. The chore loop (chores.go)
// runs the queue's periodic jobs. Each handler runs in its own goroutine (attempt.go).
package runner
