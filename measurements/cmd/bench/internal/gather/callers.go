package gather

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/measurements/internal/timing"
)

const callerCount = 16

// runCallers measures throughput on rules that have never been asked. The statements then answer a prefix of the same rules.
func (b *benchmark) runCallers(ctx context.Context) error {
	// Choose each shape's statement while nothing else runs. The kind "Min or max" has two shapes.
	for index := range 2 * len(ruleKinds) {
		q := b.newSeriesQuery(ruleKinds, index)
		if _, isKnown := b.fastestStatement[q.shape]; !isKnown {
			if err := b.compareAnswers(ctx, q); err != nil {
				return err
			}
		}
	}
	fmt.Printf("| %d callers | Counts | Counts a second | Median | p95 |\n|---|--:|--:|--:|--:|\n", callerCount)
	type call struct {
		query
		answer []uint64
	}
	var calls []*call
	musterRate, err := b.measureThroughput(ctx, "Muster", func(index int) func(context.Context) error {
		c := &call{query: b.newSeriesQuery(ruleKinds, index)}
		calls = append(calls, c)
		return func(ctx context.Context) (err error) {
			c.answer, _, err = b.timeMuster(ctx, c.query)
			return err
		}
	})
	if err != nil {
		return err
	}
	statementRate, err := b.measureThroughput(ctx, "Statements", func(index int) func(context.Context) error {
		c := calls[index%len(calls)]
		return func(ctx context.Context) error {
			_, err := b.checkStatement(ctx, c.query, b.fastestStatement[c.shape], c.answer)
			return err
		}
	})
	if err == nil {
		fmt.Printf("\nMuster's rate is %.1f times the statements'.\n", musterRate/statementRate)
	}
	return err
}

// measureThroughput runs the calls that newCall returns, callerCount at a time, prints a row, and returns the calls per second.
// It starts calls for -duration and then completes the cycle of ruleKinds, so that every kind has the same weight.
func (b *benchmark) measureThroughput(ctx context.Context, title string, newCall func(index int) func(context.Context) error) (float64, error) {
	var mu sync.Mutex
	var latencies []time.Duration
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callerCount)
	started := time.Now()
	for index := 0; ctx.Err() == nil && (index < callerCount || index%len(ruleKinds) != 0 || time.Since(started) < b.loadDuration); index++ {
		call := newCall(index)
		group.Go(func() error {
			latency, err := timing.Measure(func() error { return call(ctx) })
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, latency)
			return err
		})
	}
	if err := group.Wait(); err != nil || len(latencies) == 0 {
		return 0, context.Cause(ctx)
	}
	rate := float64(len(latencies)) / time.Since(started).Seconds()
	fmt.Printf("| %s | %d | %.1f | %.1f ms | %.1f ms |\n", title, len(latencies), rate,
		timing.Milliseconds(timing.Median(latencies)), timing.Milliseconds(timing.Percentile(latencies, 95)))
	return rate, nil
}
