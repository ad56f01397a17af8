package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/muster-engine/muster/bitmapworker/failure"
)

const (
	// A flush starts when flushEventCount events are queued, or flushInterval after the previous one. Each flush
	// creates at least one part.
	flushEventCount = 5000
	flushInterval   = 25 * time.Millisecond
	// A flush stops dequeuing requests at maxFlushEvents events.
	maxFlushEvents = 200_000
	// flushTimeout bounds a flush. The first flush to a large source reads all its ids, and continues after its callers
	// time out.
	flushTimeout = 5 * time.Minute
	// idleTimeout is how long an unused writer keeps its filter.
	idleTimeout = time.Hour
)

// A writer flushes the requests for one source. Its goroutine runs only while requests are queued.
type writer struct {
	*Ingester
	source      string
	budget      *memoryBudget
	layout      atomic.Pointer[layout]
	flushSignal chan struct{}
	idleTimer   *time.Timer

	queueMu          sync.Mutex
	queue            []*request
	queuedEventCount int
	isRunning        bool

	// Only the writer's goroutine accesses these, or idleTimer while isRunning is false.
	deduplicator  deduplicator
	lastFlushTime time.Time
}

func newWriter(in *Ingester, source string) *writer {
	// A source that is blocked by a load may use 3/4 of the budget, so that other sources can proceed.
	budget := &memoryBudget{limit: in.requestBudget.limit * 3 / 4, parent: in.requestBudget}
	w := &writer{Ingester: in, source: source, budget: budget, flushSignal: make(chan struct{}, 1), deduplicator: deduplicator{bloomFilter: bloomFilter{budget: in.filterBudget}}}
	w.idleTimer = time.AfterFunc(idleTimeout, func() {
		w.queueMu.Lock()
		defer w.queueMu.Unlock()
		if !w.isRunning {
			w.deduplicator.reset()
		}
	})
	return w
}

func (w *writer) newRequest() *request {
	return &request{receivedAt: time.Now(), budget: w.budget, done: make(chan error, 1)}
}

// submit queues r and waits until it is written, fails or times out. It releases r's memory in every case.
func (w *writer) submit(ctx context.Context, r *request) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, w.writeTimeout)
	defer cancel()
	if err := w.prepare(ctx, r); err != nil {
		r.release()
		return Result{}, err
	}
	w.enqueue(r)
	select {
	case err := <-r.done:
		return r.result, err
	case <-ctx.Done():
		w.cancelRequest(r)
		return Result{}, fmt.Errorf("%w in time, and some may yet be", ErrUnavailable)
	}
}

// prepare parses r optimistically with the cached layout, in parallel with other requests. The flush parses it again if
// the layout has changed.
func (w *writer) prepare(ctx context.Context, r *request) error {
	const eventSize = 32
	if err := r.reserveMemory(r.textBytes+eventSize*int64(cap(r.events)), 0); err != nil {
		return err
	}
	l := w.layout.Load()
	if l == nil {
		return nil
	}
	if w.parseSlots.Acquire(ctx, 1) != nil {
		return ErrBusy
	}
	defer w.parseSlots.Release(1)
	return r.parse(l)
}

func (w *writer) enqueue(r *request) {
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	if w.queue, w.queuedEventCount = append(w.queue, r), w.queuedEventCount+len(r.events); w.queuedEventCount >= flushEventCount && len(w.flushSignal) == 0 {
		w.flushSignal <- struct{}{}
	}
	if !w.isRunning {
		w.isRunning = true
		w.goroutines.Go(w.run)
	}
}

// cancelRequest removes a timed-out request from the queue, unless a flush has already dequeued it.
func (w *writer) cancelRequest(r *request) {
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	if i := slices.Index(w.queue, r); i >= 0 {
		w.queue, w.queuedEventCount = slices.Delete(w.queue, i, i+1), w.queuedEventCount-len(r.events)
		r.release()
	}
}

// dequeue returns the requests of the next flush. If it returns none, the goroutine must exit.
func (w *writer) dequeue() (requests []*request) {
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	for events := 0; len(requests) < len(w.queue) && events < maxFlushEvents; {
		r := w.queue[len(requests)]
		requests, events, w.queuedEventCount = append(requests, r), events+len(r.events), w.queuedEventCount-len(r.events)
	}
	if w.queue = slices.Delete(w.queue, 0, len(requests)); w.queuedEventCount < flushEventCount {
		select {
		case <-w.flushSignal:
		default:
		}
	}
	if w.isRunning = len(requests) > 0; !w.isRunning {
		w.idleTimer.Reset(idleTimeout)
	}
	return requests
}

func (w *writer) run() {
	for {
		select {
		case <-w.flushSignal:
		case <-time.After(time.Until(w.lastFlushTime.Add(flushInterval))):
		}
		requests := w.dequeue()
		if requests == nil {
			return
		}
		w.lastFlushTime = time.Now()
		ctx, cancel := context.WithTimeout(w.ctx, flushTimeout)
		err := withWriteLock(ctx, w.store, w.lockPool, w.source, w.layout.Load(), func(lock *writeLock) error { return w.flushRequests(ctx, lock, &requests) })
		cancel()
		if _, isPostgresError := errors.AsType[*pgconn.PgError](err); err != nil && !isPostgresError && !failure.IsPermanent(err) {
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		for _, r := range requests {
			r.finish(err)
		}
	}
}

// flushRequests deduplicates and inserts requests. A request that fails to parse is finished and removed from the
// slice.
func (w *writer) flushRequests(ctx context.Context, lock *writeLock, requests *[]*request) error {
	for parsedLayout := (*layout)(nil); parsedLayout != lock.layout; {
		parsedLayout = lock.layout
		w.layout.Store(lock.layout)
		*requests = slices.DeleteFunc(*requests, func(r *request) bool {
			err := r.parse(lock.layout)
			if err != nil {
				r.finish(err)
			}
			return err != nil
		})
		if err := lock.alterTable(ctx, lock.layout.formatNullableCommands(*requests), nil); err != nil {
			return err
		}
	}
	ranges, err := w.deduplicator.selectNewRows(ctx, lock, *requests)
	if err != nil {
		return err
	}
	// Rejections are inserted first. If that failed after the valid events were stored, the caller would resend them,
	// and those without an id would be duplicated.
	if err := insertRejected(ctx, lock, *requests); err != nil {
		return err
	}
	return lock.insertRows(ctx, ranges)
}
