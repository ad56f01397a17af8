// Command peers measures the task queue beside River and DBOS, on one embedded
// Postgres with fsync on. It is a module of its own so that the product does not depend on them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/runner/embedded"
)

// workerCount is how many handlers each system may run at once.
const workerCount = 2000

var errorLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// A measurement runs in a database of its own and returns its results as text.
type measurement struct {
	name    string
	measure func(context.Context, *pgxpool.Pool) (string, error)
}

func listMeasurements(tasks int) []measurement {
	return []measurement{
		{"drain/river", newRiverDrain(tasks)},
		{"drain/dbos", newDBOSDrain(tasks / 20)},
		{"drain/muster, a process per task", newMusterDrain(tasks, newIndependentTasks(1), nil)},
		{"drain/muster, processes of 1,000", newMusterDrain(tasks, newIndependentTasks(1000), nil)},
		{"drain/muster, one process", newMusterDrain(tasks, newIndependentTasks(tasks), nil)},
		{"drain/muster, graphs of 6, limit 2,000", newMusterDrain(tasks, diamond, new(2000))},
		{"latency/river, submit to start", measureRiverLatency},
		{"latency/dbos, submit to start", measureDBOSLatency},
		{"latency/muster, submit to start", measureMusterLatency},
		{"latency/muster, parent to child", measureMusterStep},
		{"latency/muster, submit, 2 tasks, wait", measureMusterRoundTrip},
		{"claim/1,000 waiting", newClaimLatency(1000)},
		{"claim/1,000,000 waiting", newClaimLatency(1_000_000)},
		{"burst/one FIFO queue", newBurst(singleQueue)},
		{"burst/default queues", newBurst(defaultQueues)},
		{"burst/default, late process has priority", newBurst(defaultWithPriority)},
		{"burst/default, 10 processes at once", newBurst(defaultWithProcessLimit)},
	}
}

func main() {
	embedded.RunIfChild()
	only := flag.String("only", "", "run only the measurements whose names start with one of these, separated by |")
	tasks := flag.Int("tasks", 200_000, "number of tasks to drain")
	dsn := flag.String("postgres", "", "use this server, where it makes database muster_bench, instead of an embedded one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	selected := slices.DeleteFunc(listMeasurements(*tasks), func(m measurement) bool {
		return !slices.ContainsFunc(strings.Split(*only, "|"), func(prefix string) bool { return strings.HasPrefix(m.name, prefix) })
	})
	measureAll := func(dsn string) error { return run(ctx, dsn, selected) }
	var err error
	if *dsn == "" {
		err = withEmbedded(ctx, measureAll)
	} else {
		err = measureAll(*dsn)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func withEmbedded(ctx context.Context, use func(dsn string) error) (err error) {
	dir, err := os.MkdirTemp("", "muster-peers-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server, err := embedded.NewPostgres(dir)
	if err != nil {
		return err
	}
	if err := server.Start(ctx); err != nil {
		return err
	}
	defer server.Stop()
	return use(server.DSN())
}

func run(ctx context.Context, dsn string, selected []measurement) error {
	for _, m := range selected {
		results, err := measureInNewDatabase(ctx, dsn, m)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		fmt.Printf("%-42s %s\n", m.name, results)
	}
	return nil
}

func measureInNewDatabase(ctx context.Context, dsn string, m measurement) (string, error) {
	admin, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return "", err
	}
	defer func() { _ = admin.Close(ctx) }()
	for _, statement := range []string{"drop database if exists muster_bench with (force)", "create database muster_bench"} {
		if _, err := admin.Exec(ctx, statement); err != nil {
			return "", err
		}
	}
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return "", err
	}
	config.ConnConfig.Database, config.MaxConns = "muster_bench", 20
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return "", err
	}
	defer pool.Close()
	// A system that is stuck must not hang the run.
	defer time.AfterFunc(5*time.Minute, func() { panic(m.name + " did not finish within 5 minutes") }).Stop()
	return m.measure(ctx, pool)
}

// timeDrain times start until every handler has run and isRecorded, a query, confirms that the results are stored.
func timeDrain(ctx context.Context, pool *pgxpool.Pool, start func() error, handled *countdown, isRecorded string) (string, error) {
	if _, err := pool.Exec(ctx, "vacuum analyze"); err != nil {
		return "", err
	}
	startTime := time.Now()
	if err := start(); err != nil {
		return "", err
	}
	select {
	case <-handled.zero:
	case <-ctx.Done():
	}
	for done := false; !done; time.Sleep(time.Millisecond) {
		if err := pool.QueryRow(ctx, isRecorded).Scan(&done); err != nil {
			return "", err
		}
	}
	elapsed := time.Since(startTime).Seconds()
	return fmt.Sprintf("%7.0f tasks/s (%d in %.2f s)", float64(handled.total)/elapsed, handled.total, elapsed), nil
}
