package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// stopTimeout is how long Run waits for cancelled handlers before it returns without them.
const stopTimeout = 5 * time.Second

// A Runner claims the tasks that it has handlers for, and runs them.
type Runner struct {
	pool     *pgxpool.Pool
	config   Config
	handlers map[string]Handler
	progress progress
}

// New returns a runner with no handlers. While it runs it opens three connections beyond the pool's size, so that handlers
// that exhaust the pool cannot delay a heartbeat: one to listen, one to claim and report, and one for chores. They work at
// any default isolation level and behind a transaction pooler. The pool itself is not changed.
func New(pool *pgxpool.Pool, config Config) *Runner {
	return &Runner{pool: pool, config: config.withDefaults(), handlers: map[string]Handler{}}
}

// HandleRaw registers handler for taskType. Call it before [Runner.Run].
// It panics if the type already has one.
func (r *Runner) HandleRaw(taskType string, handler Handler) {
	if _, isRegistered := r.handlers[taskType]; isRegistered {
		panic(fmt.Sprintf("runner: task type %q already has a handler", taskType))
	}
	r.handlers[taskType] = handler
}

// GetTaskTypes returns the sorted task types that have a handler.
func (r *Runner) GetTaskTypes() []string { return slices.Sorted(maps.Keys(r.handlers)) }

// Run executes tasks until ctx ends, then waits up to [Config.DrainTimeout] for its handlers and returns nil. It reconnects
// after a lost connection. It returns an error if it cannot start, or if the schema is migrated to another version.
func (r *Runner) Run(ctx context.Context) error {
	if err := r.config.validate(); err != nil {
		return err
	}
	if len(r.handlers) == 0 {
		return errors.New("runner: no handler is registered")
	}

	var background sync.WaitGroup
	defer background.Wait()
	runContext, cancelRun := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelRun()
	workContext, cancelWork := context.WithCancelCause(runContext)
	defer cancelWork(ErrStopping)

	r.progress.recordStep(false)
	l := newClaimLoop(r, workContext, ctx.Done())
	defer l.close(runContext)
	// Start the listener first: connect needs the queue's lock, and the listener terminates a stalled session that holds it.
	background.Go(func() { r.runListener(runContext, l.claimSignal, l.renewSignal) })
	if err := l.connect(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("runner: %w", err)
	}

	if !r.config.SkipChores {
		background.Go(func() { r.runChoreLoop(runContext) })
	}
	background.Go(func() {
		select {
		case <-ctx.Done():
		case <-runContext.Done():
		}
		sleep(runContext, r.config.DrainTimeout)
		cancelWork(ErrStopping)
		sleep(runContext, stopTimeout)
		cancelRun()
	})
	return l.run(runContext)
}

const maxReconnectDelay = 5 * time.Second

// getReconnectDelay returns the exponential backoff after failureCount consecutive failures, from 10 ms to
// maxReconnectDelay.
func getReconnectDelay(failureCount int) time.Duration {
	return min(10*time.Millisecond<<min(failureCount, 10), maxReconnectDelay)
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
