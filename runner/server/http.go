package server

import (
	"context"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/runner/internal/changefeed"
	"github.com/muster-engine/muster/runner/internal/console"
	"github.com/muster-engine/muster/runner/internal/eventapi"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/internal/metrics"
)

// serveHTTP serves the API, event ingestion, the console and the change feed on options.Listener until ctx ends.
func serveHTTP(ctx context.Context, store *clickhouse.Store, worker *bitmapworker.Worker, registry *metrics.Metrics, options Options) error {
	registerIndexMetrics(registry, worker)
	options.API.Logger = options.Runner.Logger
	server, err := httpapi.New(ctx, store, worker.Sets, registry, options.API)
	if err != nil {
		return err
	}
	defer server.Close()

	ingester, err := events.New(ctx, store, options.Events)
	if err != nil {
		return err
	}
	defer ingester.Close()
	worker.TrackMemory(ingester.Bytes)

	eventapi.Mount(server, ingester, options.Runner.Logger)
	console.Mount(server.HandlePublic)
	options.Feed.Logger, options.Feed.ListenPool = options.Runner.Logger, options.Runner.ListenPool
	defer changefeed.Mount(server, worker.Sets, options.Feed)()

	return server.Serve(ctx, options.Listener)
}
