package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql"
)

const taskType = "work"

func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return sql.MigrateQueue(ctx, conn.Conn()) })
}

// startRunner runs a runner with default settings but for its concurrency, until stop is called.
func startRunner(ctx context.Context, pool *pgxpool.Pool, work func(*runner.Task)) (stop func()) {
	r := runner.New(pool, runner.Config{Concurrency: workerCount})
	r.HandleRaw(taskType, func(_ context.Context, task *runner.Task) (json.RawMessage, error) {
		work(task)
		return nil, nil
	})
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := r.Run(ctx); err != nil {
			panic(err)
		}
	}()
	return func() { cancel(); <-ended }
}

func newTask(name string, after ...string) runner.Spec {
	return runner.Spec{Name: name, Type: taskType, After: after}
}

var diamond = []runner.Spec{newTask("a"), newTask("b"), newTask("c"), newTask("d", "a", "b"), newTask("e", "c"), newTask("f", "d", "e")}

func newIndependentTasks(n int) []runner.Spec {
	graph := make([]runner.Spec, n)
	for i := range graph {
		graph[i] = newTask(strconv.Itoa(i))
	}
	return graph
}

// submitCopies submits copies of graph, about 5,000 tasks per statement.
func submitCopies(ctx context.Context, pool *pgxpool.Pool, graph []runner.Spec, copies int) error {
	for graphs := range slices.Chunk(slices.Repeat([][]runner.Spec{graph}, copies), max(5000/len(graph), 1)) {
		if _, err := runner.SubmitMany(ctx, pool, "bench", 0, graphs); err != nil {
			return err
		}
	}
	return nil
}

func newMusterDrain(tasks int, graph []runner.Spec, limit *int) func(context.Context, *pgxpool.Pool) (string, error) {
	return func(ctx context.Context, pool *pgxpool.Pool) (string, error) {
		if err := migrate(ctx, pool); err != nil {
			return "", err
		}
		if _, err := pool.Exec(ctx, "select tq.set_queue('default', $1)", limit); err != nil {
			return "", err
		}
		copies, startTime := max(tasks/len(graph), 1), time.Now()
		if err := submitCopies(ctx, pool, graph, copies); err != nil {
			return "", err
		}
		submitRate := float64(tasks) / time.Since(startTime).Seconds()

		handled, stop := newCountdown(copies*len(graph)), func() {}
		defer func() { stop() }()
		results, err := timeDrain(ctx, pool, func() error {
			stop = startRunner(ctx, pool, func(*runner.Task) { handled.decrement() })
			return nil
		}, handled, "select not exists (select from tq.lease)")
		return fmt.Sprintf("%s; submitted at %.0f tasks/s", results, submitRate), err
	}
}

// withRunner calls measure on a new queue with a runner.
func withRunner(ctx context.Context, pool *pgxpool.Pool, work func(*runner.Task), measure func() (string, error)) (string, error) {
	if err := migrate(ctx, pool); err != nil {
		return "", err
	}
	defer startRunner(ctx, pool, work)()
	return measure()
}

func submit(ctx context.Context, pool *pgxpool.Pool, graph ...runner.Spec) error {
	_, err := runner.Submit(ctx, pool, runner.Process{Type: "bench", Tasks: graph})
	return err
}

func measureMusterLatency(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	started := make(chan time.Time, 1)
	return withRunner(ctx, pool, func(*runner.Task) { started <- time.Now() }, func() (string, error) {
		return sampleStarts(func() error { return submit(ctx, pool, newTask("a")) }, started)
	})
}

func measureMusterStep(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	started := make(chan time.Time, 2)
	return withRunner(ctx, pool, func(*runner.Task) { started <- time.Now() }, func() (string, error) {
		return sampleLatency(func() (time.Duration, error) {
			if err := submit(ctx, pool, newTask("a"), newTask("b", "a")); err != nil {
				return 0, err
			}
			parent := <-started
			return (<-started).Sub(parent), nil
		})
	})
}

// measureMusterRoundTrip has the shape of a gather: one call that submits a task and a shared child, and waits.
func measureMusterRoundTrip(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	return withRunner(ctx, pool, func(*runner.Task) {}, func() (string, error) {
		_, err := pool.Exec(ctx, `create procedure round_trip(tasks jsonb) language plpgsql as $$
			declare id bigint := tq.submit('bench', tasks);
			begin call tq.wait(id); end $$`)
		if err != nil {
			return "", err
		}
		return sampleLatency(func() (time.Duration, error) {
			startTime := time.Now()
			_, err := pool.Exec(ctx, "call round_trip($1)", []runner.Spec{
				{Name: "a", Type: taskType, Queue: "light"},
				{Name: "b", Type: taskType, Queue: "light", After: []string{"a"}, Share: time.Hour, Params: startTime},
			})
			return time.Since(startTime), err
		})
	})
}

// newClaimLatency times a claim of one task from a backlog of processes of ten tasks each.
func newClaimLatency(waiting int) func(context.Context, *pgxpool.Pool) (string, error) {
	return func(ctx context.Context, pool *pgxpool.Pool) (string, error) {
		if err := migrate(ctx, pool); err != nil {
			return "", err
		}
		if err := submitCopies(ctx, pool, newIndependentTasks(10), waiting/10); err != nil {
			return "", err
		}
		if _, err := pool.Exec(ctx, "vacuum analyze"); err != nil {
			return "", err
		}
		return sampleLatency(func() (time.Duration, error) {
			startTime := time.Now()
			err := pool.QueryRow(ctx, "select task_id from tq.claim('bench', $1, 1)", []string{taskType}).Scan(new(int64))
			return time.Since(startTime), err
		})
	}
}
