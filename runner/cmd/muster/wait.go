package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/muster-engine/muster/bitmapworker/client"
)

// runProcess is [client.Run] with a progress display. It returns the process id.
func runProcess(ctx context.Context, servers *Servers, submit string, args ...any) (int64, error) {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return 0, err
	}
	defer startProgressDisplay(ctx, pool)()
	return client.Run(ctx, pool, submit, args...)
}

// runProcessForResult calls runProcess, and returns the single value of resultQuery, whose $1 is the process id.
func runProcessForResult[T any](ctx context.Context, servers *Servers, resultQuery, submit string, args ...any) (result T, err error) {
	id, err := runProcess(ctx, servers, submit, args...)
	if err != nil {
		return result, err
	}
	return result, servers.pool.QueryRow(ctx, resultQuery, id).Scan(&result)
}

// startProgressDisplay shows a spinner with the number of remaining scans if stderr is a terminal, and warns once if no
// runner is running. It starts after one second, and ends when stop is called.
func startProgressDisplay(ctx context.Context, pool *pgxpool.Pool) (stop func()) {
	return startSpinner(ctx, pool, func(_ context.Context, taskCount int) string { return english.Plural(taskCount, "scan", "") + " to go" })
}

// startSpinner is startProgressDisplay with the text that formatStatus returns. That is called only if stderr is a terminal.
func startSpinner(ctx context.Context, pool *pgxpool.Pool, formatStatus func(ctx context.Context, taskCount int) string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var display sync.WaitGroup
	display.Go(func() {
		var spinner *progressbar.ProgressBar
		hasWarned := false
		for delay := time.Second; ; delay = 250 * time.Millisecond {
			select {
			case <-ctx.Done():
				if spinner != nil {
					_ = spinner.Clear()
				}
				return
			case <-time.After(delay):
			}
			var runnerCount, taskCount int
			if pool.QueryRow(ctx, "select runners, tasks from audience.activity()").Scan(&runnerCount, &taskCount) != nil {
				continue // The wait itself reports connection errors.
			}
			if runnerCount == 0 && !hasWarned {
				fmt.Fprintln(os.Stderr, "Waiting for a runner. Start one with `muster run`.")
				hasWarned = true
			}
			if spinner == nil && term.IsTerminal(int(os.Stderr.Fd())) {
				spinner = progressbar.NewOptions(-1, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetSpinnerChangeInterval(0))
			}
			if spinner != nil {
				spinner.Describe(formatStatus(ctx, taskCount))
				_ = spinner.Add(1)
			}
		}
	})
	return func() {
		cancel()
		display.Wait()
	}
}
