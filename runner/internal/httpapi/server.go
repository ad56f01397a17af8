// Package httpapi is Muster's HTTP server: a thin layer over the SQL functions.
//
// Every route under /v1 is described by a [Route], which names the scope that its
// bearer token must have. Another package adds its own in one of two ways:
//
//	httpapi.Handle(s, httpapi.Route{Pattern: "GET /v1/things/{name}", Scope: httpapi.Read, Summary: "Get a thing"}, getThing)
//	s.HandleFunc(httpapi.Route{Pattern: "GET /v1/feed", Scope: httpapi.Read, Summary: "Follow the feed", Stream: true}, follow)
//
// [Handle] decodes and encodes JSON, and [Server.HandleFunc] leaves both to the
// handler. Either way the token and the limits are checked first, and the route
// appears in /openapi.json. Errors reach the caller as a [Problem].
//
// The server has Postgres connections of its own, and a request holds none while
// it waits for a process, so callers cannot exhaust the runner's pool.
package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/runner/internal/metrics"
)

// Options configure a [Server]. The zero value is ready for use.
type Options struct {
	// TimeLimit bounds a request that is not a stream. Default: one minute.
	TimeLimit time.Duration
	// Connections bounds the server's own connections to Postgres, one of which polls processes. Default: 8. Minimum: 2.
	Connections int32
	// Logger receives the unexpected errors. Default: [slog.Default].
	Logger *slog.Logger
	// Runner is the one whose state /readyz reports. Default: one with no handlers.
	Runner *runner.Runner
}

// Server serves the API of one installation.
type Server struct {
	// Store is for handlers. Its Postgres pool is the server's own, not the runner's.
	Store *clickhouse.Store
	// Metrics are what /metrics reports of this runner.
	Metrics *metrics.Metrics

	options    Options
	sets       *client.SetStore
	mux        *http.ServeMux
	huma       huma.API
	routes     map[string]Route
	bodyBudget *semaphore.Weighted
	streams    streamRegistry

	// pollPool has one connection, which the waiting requests share. So only one poll is in progress, and it delays no other query.
	pollPool *pgxpool.Pool
	// serveContext ends when the server starts to shut down. Serve sets it.
	serveContext context.Context

	readiness readiness
}

// New returns a Server with this package's routes. It reads stored bitmaps from sets.
func New(ctx context.Context, store *clickhouse.Store, sets *client.SetStore, registry *metrics.Metrics, options Options) (*Server, error) {
	options.TimeLimit = cmp.Or(options.TimeLimit, time.Minute)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.Runner = cmp.Or(options.Runner, runner.New(store.PG, runner.Config{}))

	pool, err := openPool(ctx, store.PG.Config(), max(cmp.Or(options.Connections, 8)-1, 1))
	if err != nil {
		return nil, err
	}
	pollPool, err := openPool(ctx, store.PG.Config(), 1)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s := &Server{
		Store:      store.WithPostgres(pool),
		options:    options,
		sets:       sets,
		Metrics:    registry,
		mux:        http.NewServeMux(),
		routes:     map[string]Route{},
		bodyBudget: semaphore.NewWeighted(bodyBudgetBytes),
		pollPool:   pollPool,
		streams:    streamRegistry{open: map[*stream]struct{}{}},
	}
	s.huma = newHuma(s)
	s.addRuleRoutes()
	s.addMemberRoutes()
	s.addAnalysisRoutes()
	s.addAudienceRoutes()
	s.addListRoutes()
	s.addSourceRoutes()
	s.addProcessRoutes()
	s.addQueueRoutes()
	s.addHealthRoutes()
	return s, nil
}

func openPool(ctx context.Context, config *pgxpool.Config, maxConnections int32) (*pgxpool.Pool, error) {
	config.MaxConns, config.MinConns = maxConnections, 0
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open the HTTP server's pool: %w", err)
	}
	return pool, nil
}

// Close closes the server's connections to Postgres.
func (s *Server) Close() {
	s.pollPool.Close()
	s.Store.PG.Close()
}

// HandlePublic adds a route that needs no token, and so must expose no data.
func (s *Server) HandlePublic(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// Serve handles requests until ctx ends. Then it closes the streams, responds with 503 to the requests that wait for a
// process, and gives the others 10 s to finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	const shutdownTimeout = 10 * time.Second
	server := &http.Server{
		Handler:           http.HandlerFunc(s.dispatchRequest),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       s.options.TimeLimit, // cleared once the body is read, so streams are unaffected
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	s.serveContext = ctx
	background.Go(func() { s.streams.watchTokens(ctx, s.Store.PG) })
	background.Go(func() {
		<-ctx.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	})
	if err := server.Serve(listener); ctx.Err() == nil {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

// dispatchRequest passes r to the mux, and converts the mux's own 404 and 405 responses to a [Problem].
func (s *Server) dispatchRequest(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if _, pattern := s.mux.Handler(r); pattern == "" {
		w = &unroutedWriter{ResponseWriter: w, request: r}
	}
	s.mux.ServeHTTP(w, r)
}

// unroutedWriter replaces the body of the mux's 404 or 405, and keeps its Allow header.
type unroutedWriter struct {
	http.ResponseWriter
	request *http.Request
}

func (u *unroutedWriter) WriteHeader(status int) {
	NewProblem(status, fmt.Sprintf("there is no route %s %s", u.request.Method, u.request.URL.Path),
		"/openapi.json lists the routes.").write(u.ResponseWriter)
}

func (u *unroutedWriter) Write(text []byte) (int, error) { return len(text), nil }
