package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/runner"
)

// The burst: 1,000 processes are submitted at once. One in four starts with a scan, which is a heavy task, and all
// have light tasks. Two more processes are submitted while the burst is being served.
const (
	burstSize = 1000
	lightCost = time.Millisecond
	heavyCost = 100 * lightCost
)

// A layout is a configuration of the queues. All have 13 slots.
type layout struct {
	setUp         string
	heavy, light  string // queues
	burstPriority int
}

var (
	// With one task READY per process, round-robin order is FIFO order.
	singleQueue             = layout{setUp: "select tq.set_queue('default', 13)"}
	defaultQueues           = layout{setUp: "select", heavy: "heavy", light: "light"}
	defaultWithPriority     = layout{setUp: "select", heavy: "heavy", light: "light", burstPriority: 100}
	defaultWithProcessLimit = layout{setUp: "select tq.set_process_limit('gather', 10)", heavy: "heavy", light: "light"}
)

func (l layout) graph(hasScan bool) []runner.Spec {
	first := runner.Spec{Name: "light 1", Type: taskType, Queue: l.light}
	if hasScan {
		first = runner.Spec{Name: "heavy", Type: taskType, Queue: l.heavy}
	}
	return []runner.Spec{
		first,
		{Name: "light 2", Type: taskType, Queue: l.light, After: []string{first.Name}},
		{Name: "light 3", Type: taskType, Queue: l.light, After: []string{"light 2"}},
	}
}

// simulateWork simulates a ClickHouse that runs three scans at full speed, and time-slices any more.
func simulateWork(scanners chan struct{}, task *runner.Task) {
	if !strings.HasPrefix(task.Name, "heavy") {
		time.Sleep(lightCost)
		return
	}
	const quanta = 10
	for range quanta {
		scanners <- struct{}{}
		time.Sleep(heavyCost / quanta)
		<-scanners
	}
}

func newBurst(l layout) func(context.Context, *pgxpool.Pool) (string, error) {
	return func(ctx context.Context, pool *pgxpool.Pool) (string, error) {
		scanners := make(chan struct{}, 3)
		return withRunner(ctx, pool, func(task *runner.Task) { simulateWork(scanners, task) }, func() (string, error) {
			if _, err := pool.Exec(ctx, l.setUp); err != nil {
				return "", err
			}
			return l.measureBurst(ctx, pool)
		})
	}
}

func (l layout) measureBurst(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	mix := [][]runner.Spec{l.graph(true), l.graph(false), l.graph(false), l.graph(false)}
	burst, err := runner.SubmitMany(ctx, pool, "gather", l.burstPriority, slices.Repeat(mix, burstSize/len(mix)))
	if err != nil {
		return "", err
	}
	time.Sleep(4 * time.Second) // The scans alone take over 8 seconds.
	all := slices.Clone(burst)
	for _, hasScan := range []bool{false, true} {
		id, err := runner.Submit(ctx, pool, runner.Process{Type: "gather", Tasks: l.graph(hasScan)})
		if err != nil {
			return "", err
		}
		all = append(all, id)
	}
	for _, id := range slices.Backward(all) {
		if err := runner.Wait(ctx, pool, id); err != nil {
			return "", err
		}
	}

	var mean, last, lateLight, lateHeavy float64
	err = pool.QueryRow(ctx, `
		select avg(took) filter (where id = any ($1)), max(took) filter (where id = any ($1)),
			max(took) filter (where id = $2), max(took) filter (where id = $3)
		from (select id, date_part('epoch', date_finished - date_created) as took from tq.process) p`,
		burst, all[burstSize], all[burstSize+1]).Scan(&mean, &last, &lateLight, &lateHeavy)
	return fmt.Sprintf("mean %.2f s, last %.2f s; a late process takes %.3f s, or %.3f s with a scan",
		mean, last, lateLight, lateHeavy), err
}
