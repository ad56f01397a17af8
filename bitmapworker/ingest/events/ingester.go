// Package events ingests events, from HTTP bodies or Kafka, into sources that Muster owns.
//
// An [Ingester] parses each request in the caller's goroutine and queues it for the source's writer. The writer flushes
// the queued requests together:
//
//  1. Acquire the source's write lock, which excludes loads and other runners.
//  2. Drop the events that the table already has. A Bloom filter of its keys selects the candidates to look up.
//  3. Insert the remaining events with fsync, and only then acknowledge the requests.
//
// The table is the only deduplication state, so a crash cannot make two stores disagree. It stays a plain MergeTree,
// which is indexed part by part. Fields that have no column are stored in the properties column, a map; [Promote] gives
// one of its keys a column.
package events

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// The limits of one request.
const (
	MaxBodyBytes = 16 << 20
	MaxEvents    = 100_000
	// MaxEventBytes bounds one event. A larger one is rejected, and does not stop the others.
	MaxEventBytes = 1 << 20
)

// Errors that fail a whole request. No event of it was stored, unless the error is ErrUnavailable or comes from
// Postgres.
var (
	ErrMalformed   = errors.New("the body cannot be read")
	ErrTooLarge    = errors.New("the request is too large")
	ErrBusy        = errors.New("events are coming faster than they can be written")
	ErrUnavailable = errors.New("the events could not be written")
)

// Options tune an [Ingester]. The zero value is ready for use.
type Options struct {
	// Memory, in bytes, is split evenly between queued requests and Bloom filters. Default: 512 MiB.
	Memory int64
	// WriteTimeout is how long a caller waits for its events to be written. Default: 20 seconds.
	WriteTimeout time.Duration
}

// Result reports the outcome of the events of a request.
type Result struct {
	Stored     int         `json:"stored"`
	Duplicates int         `json:"duplicates"`
	Rejected   []Rejection `json:"rejected"`
}

// Rejection describes an invalid event.
type Rejection struct {
	// Index is the zero-based index of the event in the request.
	Index int `json:"index"`
	// Line is its line, from 1, in JSON Lines.
	Line   int    `json:"line,omitempty"`
	Reason string `json:"reason"`

	client, text string
}

// Ingester writes events to sources.
type Ingester struct {
	store        *clickhouse.Store
	writeTimeout time.Duration
	// lockPool has the connections that hold write locks. It is separate from the store's pool, which a lock's holder
	// also queries.
	lockPool                    *pgxpool.Pool
	requestBudget, filterBudget *memoryBudget
	parseSlots                  *semaphore.Weighted

	ctx        context.Context // of the writers, which outlive their callers
	stop       context.CancelFunc
	goroutines sync.WaitGroup
	mu         sync.Mutex
	writers    map[string]*writer
}

// maxConcurrentWrites is how many sources are written at a time, which leaves ClickHouse connections for gathers.
const maxConcurrentWrites = 4

// New returns an Ingester, which the caller must close.
func New(ctx context.Context, st *clickhouse.Store, options Options) (*Ingester, error) {
	config := st.PG.Config()
	config.MaxConns, config.MinConns = maxConcurrentWrites, 0
	lockPool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	half := cmp.Or(options.Memory, 512<<20) / 2
	in := &Ingester{
		store: st, writeTimeout: cmp.Or(options.WriteTimeout, 20*time.Second), lockPool: lockPool,
		requestBudget: &memoryBudget{limit: half}, filterBudget: &memoryBudget{limit: half},
		parseSlots: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))), writers: map[string]*writer{},
	}
	in.ctx, in.stop = context.WithCancel(context.WithoutCancel(ctx))
	return in, nil
}

// Bytes returns the memory that queued requests and Bloom filters currently reserve.
func (in *Ingester) Bytes() int64 { return in.requestBudget.used.Load() + in.filterBudget.used.Load() }

// Close fails the queued requests. No method may be called after it.
func (in *Ingester) Close() {
	in.stop()
	in.goroutines.Wait()
	in.lockPool.Close()
}

// Receive writes the events in a body of JSON or JSON Lines, and returns once they are on disk. The size is -1 if it
// is not known.
func (in *Ingester) Receive(ctx context.Context, source string, body io.Reader, size int64) (Result, error) {
	w, err := in.getWriter(ctx, source)
	if err != nil {
		return Result{}, err
	}
	r := w.newRequest()
	text, err := r.readBody(body, size)
	if err == nil {
		r.events, err = splitBody(text)
	}
	if err != nil {
		r.release()
		return Result{}, err
	}
	return w.submit(ctx, r)
}

// getWriter returns the writer of source, creating it on first use. It fails if the source cannot receive events.
func (in *Ingester) getWriter(ctx context.Context, source string) (*writer, error) {
	in.mu.Lock()
	w := in.writers[source]
	in.mu.Unlock()
	if w != nil {
		return w, nil
	}
	if _, err := in.store.PG.Exec(ctx, "select audience.find_event_source($1)", source); err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.writers[source] == nil {
		in.writers[source] = newWriter(in, source)
	}
	return in.writers[source], nil
}
