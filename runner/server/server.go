// Package server assembles a complete Muster runner.
//
// [Run] registers the handlers of package bitmapworker with the claim loop of package runner. Neither of those imports the
// other: adapter.go converts tasks and errors between them. Run also starts the worker's background jobs and, if
// [Options.Listener] is set, the HTTP server (http.go).
package server

import (
	"cmp"
	"context"
	"log/slog"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/runner/internal/changefeed"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/internal/metrics"
	"github.com/muster-engine/muster/sql"
)

// Options configure a runner. The zero value is ready for use.
type Options struct {
	Runner runner.Config
	Worker bitmapworker.Options
	API    httpapi.Options
	Events events.Options
	Feed   changefeed.Options
	// Listener accepts the HTTP connections. If it is nil, HTTP is not served.
	Listener net.Listener
}

// Run executes Muster's tasks until ctx ends, and then drains. It fails at once if a schema is at another version, or if
// Postgres and ClickHouse are inconsistent with each other.
func Run(ctx context.Context, store *clickhouse.Store, options Options) error {
	if err := sql.Check(ctx, store.PG); err != nil {
		return err
	}
	if err := store.CheckConsistency(ctx); err != nil {
		return err
	}
	specs, err := readSchedulingPolicy(ctx, store)
	if err != nil {
		return err
	}
	options.Runner.Logger = cmp.Or(options.Runner.Logger, slog.Default())
	adapter := adapter{store: store, policy: specs, log: options.Runner.Logger}
	options.Worker.Logger = options.Runner.Logger
	worker, err := bitmapworker.New(ctx, store, options.Worker)
	if err != nil {
		return err
	}
	defer worker.Close()

	options.Runner.CheckSchema = sql.Check
	r := runner.New(store.PG, options.Runner)
	registry := metrics.New()
	for taskType, handler := range worker.Handlers() {
		runner.Handle(r, taskType, adapter.adapt(instrumentHandler(registry, taskType, handler)))
	}
	options.API.Runner = r
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.Run(ctx) })
	group.Go(func() error { worker.RunBackground(ctx); return nil })
	if options.Listener != nil {
		group.Go(func() error { return serveHTTP(ctx, store, worker, registry, options) })
	}
	return group.Wait()
}
