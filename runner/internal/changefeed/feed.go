// Package changefeed serves the change feed as server-sent events: a snapshot at a position, then every later change
// in commit order. Package runner/feed/client is its Go client.
//
// A runner has one listener, which reads each change from Postgres once and appends it to a linked list (listen.go).
// Each subscriber traverses that list at its own pace (subscriber.go), and all share a cache in which each page of ids
// is encoded once (page_cache.go).
package changefeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/runner/internal/httpapi"
)

// Options tune the feed. The zero value is ready for use.
type Options struct {
	// Snapshots limits how many snapshots and multi-page changes are sent concurrently. Others wait. Default: 8.
	Snapshots int
	// Heartbeat is the interval between position events on an idle stream. Default: 5 seconds.
	Heartbeat time.Duration
	// Logger gets the errors. Default: [slog.Default].
	Logger *slog.Logger
	// ListenPool reaches Postgres directly, for LISTEN. Default: the server's pool.
	ListenPool *pgxpool.Pool
}

type feed struct {
	Options
	client.Reader

	pages *pageCache
	// transferSlots enforces Options.Snapshots, in FIFO order.
	transferSlots *semaphore.Weighted
	// tail is the empty node that will receive the next changes.
	tail atomic.Pointer[changeNode]
	// lastReadTime is when the listener last read from Postgres successfully.
	lastReadTime atomic.Pointer[time.Time]
}

// Mount adds the feed's route to a server, and starts listening. Call stop once the server has stopped.
func Mount(server *httpapi.Server, sets *client.SetStore, options Options) (stop func()) {
	options.Heartbeat, options.Logger = cmp.Or(options.Heartbeat, 5*time.Second), cmp.Or(options.Logger, slog.Default())
	f := &feed{Options: options, Reader: client.Reader{Store: server.Store, Sets: sets}}
	f.transferSlots = semaphore.NewWeighted(int64(cmp.Or(options.Snapshots, 8)))
	ctx, cancel := context.WithCancel(context.Background())
	f.pages = newPageCache(ctx, f.Reader)
	f.tail.Store(newChangeNode())
	f.lastReadTime.Store(&time.Time{})
	server.Metrics.RegisterGauge("muster_feed_lag_seconds", "How long ago this runner's feed last heard from Postgres.",
		func() float64 { return time.Since(*f.lastReadTime.Load()).Seconds() })

	server.HandleFunc(httpapi.Route{
		Pattern: "GET /v1/feed", Scope: httpapi.Read, Stream: true, Produces: []string{"text/event-stream"}, Summary: "Follow the change feed",
		Description: "Takes `audience`, repeated for each (default: all), and `after` or the header Last-Event-ID (default: start with a snapshot).",
	}, f.serve)

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		f.listen(ctx)
	}()
	return func() {
		cancel()
		<-stopped
		f.pages.close()
	}
}

func (f *feed) serve(w http.ResponseWriter, r *http.Request) error {
	const maxAudiences = 1000
	query := r.URL.Query()
	s := &subscriber{feed: f, out: w, audiences: query["audience"]}
	// A browser that reconnects repeats its first URL, so the header wins.
	after := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after"))
	if after == resetEventID {
		after = ""
	}
	query.Del("audience")
	if query.Del("after"); len(query) > 0 || len(s.audiences) > maxAudiences {
		return httpapi.NewProblem(http.StatusUnprocessableEntity, fmt.Sprintf("the feed takes only after, and audience up to %d times", maxAudiences), "")
	}
	var err error
	if s.position, err = strconv.ParseInt(cmp.Or(after, "0"), 10, 64); err != nil {
		return httpapi.NewProblem(http.StatusUnprocessableEntity, "after must be a position that the feed gave", "Leave it out to start with a snapshot.")
	}
	if _, err := f.Store.PG.Exec(r.Context(), "select audience.check_feed_names($1)", s.audiences); err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	switch err := s.run(r.Context(), after == ""); {
	case needsSnapshot(err):
		s.sendReset()
	case r.Context().Err() != nil || s.writeErr != nil:
	case !s.hasWritten && errors.Is(err, client.ErrBinaryID):
		return httpapi.NewProblem(http.StatusUnprocessableEntity, err.Error(), "Such an audience can go only to files.")
	case !s.hasWritten:
		return err
	default:
		f.Logger.Warn("disconnected a feed subscriber", "error", err)
	}
	return nil
}

// needsSnapshot reports whether err means that a change is no longer available, so the subscriber must start over.
func needsSnapshot(err error) bool {
	pgErr, isPgError := errors.AsType[*pgconn.PgError](err)
	return isPgError && pgErr.Code == "AU001" || client.IsHistoryGone(err)
}
