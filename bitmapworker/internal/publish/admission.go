package publish

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/muster-engine/muster/bitmapworker/task"
)

// limitsMaxAge is how long a result of audience.get_refresh_limits is cached, so that a burst of refreshes reads it once.
const limitsMaxAge = time.Second

// admissionController divides a runner's cores between refreshes and interactive queries. The queue's priorities
// decide which task starts, but cannot preempt one that has. audience.get_refresh_limits supplies the numbers.
type admissionController struct {
	pool *pgxpool.Pool

	activeRefreshes, activeQueries atomic.Int32
	// lastQueryEnd is when the latest task of an interactive query ended.
	lastQueryEnd atomic.Pointer[time.Time]

	// reloadMu serializes the writers of limits.
	reloadMu sync.Mutex
	// limits is nil until the first evaluation.
	limits atomic.Pointer[refreshLimits]
}

// refreshLimits is an immutable result of audience.get_refresh_limits.
type refreshLimits struct {
	maxEvaluations int64
	yieldTimeout   time.Duration
	// slots has maxEvaluations permits. It is replaced only when that number changes.
	slots    *semaphore.Weighted
	loadTime time.Time
}

// WithHighPriority wraps the handler of an interactive query, so that refreshes yield to its tasks.
func (h *Handler) WithHighPriority(handler task.Handler) task.Handler {
	return func(ctx context.Context, t *task.Task) (any, error) {
		h.admission.activeQueries.Add(1)
		defer func() {
			h.admission.lastQueryEnd.Store(new(time.Now()))
			h.admission.activeQueries.Add(-1)
		}()
		return handler(ctx, t)
	}
}

// acquireSlot waits until a refresh may evaluate its rule. The caller must call release afterwards.
func (c *admissionController) acquireSlot(ctx context.Context) (release func(), err error) {
	limits, err := c.loadLimits(ctx)
	if err != nil {
		return nil, err
	}
	if err := limits.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	c.yieldToQueries()
	return func() { limits.slots.Release(1) }, nil
}

func (c *admissionController) loadLimits(ctx context.Context) (*refreshLimits, error) {
	c.reloadMu.Lock()
	defer c.reloadMu.Unlock()
	cached := c.limits.Load()
	if cached != nil && time.Since(cached.loadTime) < limitsMaxAge {
		return cached, nil
	}
	limits := &refreshLimits{loadTime: time.Now()}
	err := c.pool.QueryRow(ctx, "select max_evaluations, yield_timeout from audience.get_refresh_limits($1)", runtime.GOMAXPROCS(0)).
		Scan(&limits.maxEvaluations, &limits.yieldTimeout)
	if err != nil {
		return nil, fmt.Errorf("read the limits of refreshes: %w", err)
	}
	if cached != nil && cached.maxEvaluations == limits.maxEvaluations {
		limits.slots = cached.slots
	} else {
		limits.slots = semaphore.NewWeighted(limits.maxEvaluations)
	}
	c.limits.Store(limits)
	return limits, nil
}

// waitForQueuedEvaluations returns once the refreshes that now wait for a slot have had one.
// The semaphore is FIFO, so it ignores later arrivals, and returns at once on an idle runner.
func (c *admissionController) waitForQueuedEvaluations(ctx context.Context) {
	if limits := c.limits.Load(); limits != nil && limits.slots.Acquire(ctx, 1) == nil {
		limits.slots.Release(1)
	}
}

// yieldToQueries sleeps while an interactive query runs and more than one refresh is active.
// It returns after yieldTimeout, so that a stream of queries cannot starve refreshes.
func (c *admissionController) yieldToQueries() {
	limits := c.limits.Load()
	if limits == nil {
		return
	}
	for start := time.Now(); c.activeRefreshes.Load() > 1 && c.isQueryActive() && time.Since(start) < limits.yieldTimeout; {
		time.Sleep(time.Millisecond)
	}
}

func (c *admissionController) isQueryActive() bool {
	// claimLatency covers the gap between the end of a query's task and the claim of its next one.
	const claimLatency = 3 * time.Millisecond
	lastEnd := c.lastQueryEnd.Load()
	return c.activeQueries.Load() > 0 || lastEnd != nil && time.Since(*lastEnd) < claimLatency
}
