// Package feed times the change feed, from the publication of a version until thousands of caches have applied it.
package feed

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/internal/timing"
	"github.com/muster-engine/muster/runner/feed/client"
)

// The values of the flags.
var (
	subscriberCount int
	memberCount     int
	roundCount      int
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&subscriberCount, "subscribers", 2500, "number of caches that follow the feed")
	flags.IntVar(&memberCount, "members", 5000, "size of the audience in each cache")
	flags.IntVar(&roundCount, "rounds", 9, "a third of the number of versions to publish")
	return func(ctx context.Context) error { return options.RunWithRunnerProcess(ctx, run) }
}

type benchmark struct {
	*environment.Environment

	runner *environment.RunnerProcess
}

func run(ctx context.Context, e *environment.Environment, runner *environment.RunnerProcess) error {
	return benchmark{e, runner}.measureFeed(ctx)
}

// formatRule returns a rule that gains 50 members and loses 50 with each step.
func formatRule(step int) string {
	return fmt.Sprintf(`{"source": "subscribers", "where": {"rank": {"gte": %d, "lt": %d}}}`, 50*step, 50*step+memberCount)
}

// cacheGroup is the subscribers: caches in this process, which report on applied when they apply a version.
type cacheGroup struct {
	config  client.Config
	caches  []*client.Cache
	applied chan time.Time
}

func (b benchmark) measureFeed(ctx context.Context) error {
	f := &cacheGroup{caches: make([]*client.Cache, subscriberCount), applied: make(chan time.Time, subscriberCount)}
	f.config = client.Config{
		URL: b.runner.URL, Token: b.runner.Token, Audiences: []string{"subscribers"}, OnVersion: func(string, int) { f.applied <- time.Now() },
	}
	err := errors.Join(
		b.CreateSource(ctx, "subscribers", fmt.Sprintf("select 7000000000 + number as id, number as rank from numbers(%d)", memberCount+50*(3*roundCount+2))),
		b.publishVersion(ctx, "subscribers", formatRule(0)))
	if err != nil {
		return err
	}
	if _, err := f.open(ctx); err != nil {
		return err
	}
	defer f.close()

	var delays []time.Duration
	step := 1
	for ; step <= 3*roundCount; step++ {
		var published time.Time
		err := errors.Join(b.publishVersion(ctx, "subscribers", formatRule(step)),
			b.PG.QueryRow(ctx, "select date_published from audience.current_version where audience = 'subscribers'").Scan(&published))
		if err != nil {
			return err
		}
		delays = append(delays, f.waitForVersion(published)...)
	}
	getPercentile := func(percent int) time.Duration { return timing.Percentile(delays, percent).Round(time.Millisecond) }
	fmt.Printf("| %d caches of %d members | Time |\n|---|---|\n", subscriberCount, memberCount)
	fmt.Printf("| From publishing a change of 100 to applying it: p50, p99, slowest | %s, %s, %s |\n", getPercentile(50), getPercentile(99), getPercentile(100))

	f.close()
	elapsed, err := f.open(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("| All restart at once, until the last holds the audience | %s |\n", elapsed.Round(time.Millisecond))

	b.runner.Stop()
	started := time.Now()
	if err := b.runner.Restart(ctx); err != nil {
		return err
	}
	if err := b.publishVersion(ctx, "subscribers", formatRule(step)); err != nil {
		return err
	}
	fmt.Printf("| The runner restarts and publishes, until the last has applied that | %s |\n", slices.Max(f.waitForVersion(started)).Round(time.Millisecond))
	return f.checkMembers(step)
}

func (f *cacheGroup) open(ctx context.Context) (time.Duration, error) {
	started := time.Now()
	var group errgroup.Group
	for i := range f.caches {
		group.Go(func() (err error) {
			f.caches[i], err = client.Open(ctx, f.config)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return slices.Max(f.waitForVersion(started)), nil
}

func (f *cacheGroup) close() {
	for _, cache := range f.caches {
		if cache != nil {
			cache.Close()
		}
	}
}

// waitForVersion returns the time from since until each cache applied its next version.
func (f *cacheGroup) waitForVersion(since time.Time) (delays []time.Duration) {
	for range f.caches {
		delays = append(delays, (<-f.applied).Sub(since))
	}
	return delays
}

func (f *cacheGroup) checkMembers(step int) error {
	for rank := 50*step - 50; rank < 50*step+memberCount; rank++ {
		id := fmt.Sprint(7000000000 + rank)
		for _, cache := range f.caches {
			if cache.Contains("subscribers", id) != (rank >= 50*step) {
				return fmt.Errorf("membership of client %s in a cache: expected %t", id, rank >= 50*step)
			}
		}
	}
	return nil
}

// publishVersion defines an audience and waits for its refresh.
func (b benchmark) publishVersion(ctx context.Context, audience, rule string) error {
	var processID int64
	if _, err := b.PG.Exec(ctx, "select audience.define($1, $2)", audience, rule); err != nil {
		return err
	}
	if err := b.PG.QueryRow(ctx, "select audience.refresh($1)", audience).Scan(&processID); err != nil {
		return err
	}
	return b.WaitForProcess(ctx, processID)
}
