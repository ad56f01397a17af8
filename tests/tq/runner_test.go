package tq_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

// notifyOnlyConfig configures a runner that neither polls nor runs chores, so it acts only on notifications.
var notifyOnlyConfig = runner.Config{PollInterval: time.Hour, Lease: time.Hour, SkipChores: true}

// newBlockingHandler returns a handler that blocks until its context is cancelled, with channels for each started task and each cancellation cause.
func newBlockingHandler() (handler runner.Handler, started chan *runner.Task, causes chan error) {
	started, causes = make(chan *runner.Task, 10), make(chan error, 10)
	return func(ctx context.Context, task *runner.Task) (json.RawMessage, error) {
		started <- task
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return nil, ctx.Err()
	}, started, causes
}

func TestHandle_TypedHandlerAddsSharedParents(t *testing.T) {
	f := newFixture(t)
	var runCount atomic.Int32
	r := runner.New(f.pool, notifyOnlyConfig)
	runner.Handle(r, "fibonacci", func(_ context.Context, task *runner.Task, n int) (int, error) {
		runCount.Add(1)
		if n < 2 {
			return n, nil
		}
		if len(task.Inputs) == 0 {
			return 0, runner.WaitFor(
				spec{Name: "a", Type: "fibonacci", Params: n - 1, Share: time.Hour},
				spec{Name: "b", Type: "fibonacci", Params: n - 2, Share: time.Hour})
		}
		a, errA := runner.Input[int](task, "a")
		b, errB := runner.Input[int](task, "b")
		return a + b, errors.Join(errA, errB)
	})
	ctx, stop := context.WithCancel(t.Context())
	runResult := make(chan error)
	go func() { runResult <- r.Run(ctx) }()

	id := f.submit(spec{Name: "f", Type: "fibonacci", Params: 30})
	require.NoError(t, f.waitForProcess(id))
	result, err := runner.Result[int](ctx, f.db, id, "f")
	require.NoError(t, err)
	require.Equal(t, 832040, result)
	require.EqualValues(t, 2+29*2, runCount.Load())
	require.ErrorContains(t, f.waitForProcess(f.submit(spec{Name: "f", Type: "fibonacci", Params: "ten"})), "decode the params")
	stop()
	require.NoError(t, receive(t, runResult))
}

func TestHandler_FailureAffectsOnlyItsTask(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.configure('retry_delay', '0')")
	cases := map[string]struct {
		do       func() (json.RawMessage, error)
		message  string
		attempts int
	}{
		"error":       {func() (json.RawMessage, error) { return nil, errors.New("a\x00\xffb") }, "a\uFFFD\uFFFDb", 3},
		"permanent":   {func() (json.RawMessage, error) { return nil, runner.Permanent(errors.New("invalid input")) }, "invalid input", 1},
		"panic":       {func() (json.RawMessage, error) { panic("oh") }, "panicked: oh", 3},
		"nil pointer": {func() (json.RawMessage, error) { return nil, (*fs.PathError)(nil) }, "nil pointer", 3},
		"goexit":      {func() (json.RawMessage, error) { runtime.Goexit(); return nil, nil }, "ended its goroutine", 3},
		"not JSON":    {func() (json.RawMessage, error) { return []byte("{"), nil }, "store the result", 1},
		"not jsonb":   {func() (json.RawMessage, error) { return []byte(`"\u0000"`), nil }, "store the result", 1},
		"bad parents": {func() (json.RawMessage, error) { return nil, runner.WaitFor(newTask("p", "p")) }, "cycle", 1},
		"no parents":  {func() (json.RawMessage, error) { return nil, runner.WaitFor() }, "at least one task", 1},
	}
	ids := map[string]int64{}
	for name := range cases {
		ids[name] = f.submit(newTask(name))
	}
	good := f.submit(newTasks("good", 20, "")...)
	f.startRunner(notifyOnlyConfig, func(_ context.Context, task *runner.Task) (json.RawMessage, error) {
		if c, ok := cases[task.Name]; ok {
			return c.do()
		}
		return nil, nil
	})

	require.NoError(t, f.waitForProcess(good))
	for name, c := range cases {
		assert.ErrorContains(t, f.waitForProcess(ids[name]), c.message, name)
		assert.Equal(t, c.attempts, queryValue[int](f, "select attempt from tq.task where process_id = $1", ids[name]), name)
	}
	f.requireIdle()
}

func TestDoNotCache_SharesResultWithoutCachingIt(t *testing.T) {
	f := newFixture(t)
	var runCount atomic.Int32
	leader, follower := f.submit(newSharedTask("s")), f.submit(newSharedTask("s"))
	f.startRunner(notifyOnlyConfig, func(_ context.Context, task *runner.Task) (json.RawMessage, error) {
		runCount.Add(1)
		task.DoNotCache()
		return nil, nil
	})
	require.NoError(t, errors.Join(f.waitForProcess(leader), f.waitForProcess(follower)))
	require.EqualValues(t, 1, runCount.Load())
	require.NoError(t, f.waitForProcess(f.submit(newSharedTask("s"))))
	require.EqualValues(t, 2, runCount.Load())
}

func TestHandler_IsCancelledByCancelAndTimeLimit(t *testing.T) {
	f := newFixture(t)
	handler, started, causes := newBlockingHandler()
	f.startRunner(notifyOnlyConfig, handler)

	id := f.submit(newTask("a"))
	receive(t, started)
	f.cancel(id)
	require.ErrorIs(t, receive(t, causes), runner.ErrTaskLost)

	id = f.submit(spec{Name: "a", Type: "x", TimeLimit: 10 * time.Millisecond, Attempts: 1})
	require.ErrorIs(t, receive(t, causes), runner.ErrTimeLimit)
	require.ErrorContains(t, f.waitForProcess(id), "time limit of 10ms")
	require.Equal(t, "TIMEOUT", f.getStatus(id))
}

func TestTimeLimit_DoesNotOverflowDuration(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.configure('time_limit', '300 years'), tq.configure('attempts', '1')")
	f.startRunner(notifyOnlyConfig, func(ctx context.Context, _ *runner.Task) (json.RawMessage, error) {
		_, err := f.pool.Exec(ctx, "select pg_sleep(0.1)")
		return nil, err
	})
	require.NoError(t, f.waitForProcess(f.submit(newTask("a"))))
}

func TestLease_IsRenewedAndExpiryCancelsHandler(t *testing.T) {
	f := newFixture(t)
	handler, started, causes := newBlockingHandler()
	f.startRunner(runner.Config{Lease: 600 * time.Millisecond, SkipChores: true, DrainTimeout: 1}, handler)
	f.submit(newTask("a"))
	receive(t, started)
	f.waitUntil("select exists (select from tq.task where date_lease_ends > date_started + interval '600 ms')")

	tx, commit := f.beginTransaction()
	tx.exec("select tq.lock_engine()")
	require.ErrorIs(t, receive(t, causes), runner.ErrTaskLost)
	commit()
	require.Greater(t, receive(t, started).Attempt, 1)
}

func TestDrain_FinishesHandlersAndStopsClaiming(t *testing.T) {
	f := newFixture(t)
	started, proceed := make(chan struct{}), make(chan struct{})
	r := runner.New(f.pool, runner.Config{Concurrency: 1, DrainTimeout: time.Hour, Logger: slog.New(slog.DiscardHandler)})
	r.HandleRaw("x", func(ctx context.Context, _ *runner.Task) (json.RawMessage, error) {
		close(started)
		<-proceed
		return nil, ctx.Err()
	})
	ctx, stop := context.WithCancel(t.Context())
	runResult := make(chan error)
	go func() { runResult <- r.Run(ctx) }()

	id := f.submit(newTask("a"), newTask("b"))
	receive(t, started)
	stop()
	close(proceed)
	require.NoError(t, receive(t, runResult))
	require.Equal(t, "a:COMPLETED b:READY", f.getTaskStatuses(id))
}

func TestDrain_TimeoutReleasesTasksWithoutUsingAttempt(t *testing.T) {
	f := newFixture(t)
	handler, started, causes := newBlockingHandler()
	stop := f.startRunner(runner.Config{DrainTimeout: time.Millisecond}, handler)
	id := f.submit(spec{Name: "a", Type: "x", Attempts: 1})
	receive(t, started)
	require.NoError(t, stop())
	require.ErrorIs(t, receive(t, causes), runner.ErrStopping)
	require.Equal(t, "a:READY", f.getTaskStatuses(id))
}

func TestRunner_RunsChores(t *testing.T) {
	f := newFixture(t)
	lost := f.submit(newTask("lost"))
	f.claimOnly("lost")
	f.exec("select tq.schedule('s', '@hourly', 'scheduled', $1)", []spec{newTask("a")})
	f.advanceClock("1 hour")
	f.startRunner(runner.Config{}, noopHandler)
	require.NoError(t, f.waitForProcess(lost))
	f.waitUntil("select exists (select from tq.process where type = 'scheduled' and status = 'COMPLETED')")
	f.waitUntil("select every(isfinite(date_due) and last_error is null) from tq.chore")
}

func TestRunChore_ExcludesLockWaitFromBackoff(t *testing.T) {
	f := newFixture(t)
	f.exec("delete from tq.chore where name <> 'watchdog'; update tq.chore set period = '1 ms'")
	f.submit(newTask("lost"))
	f.claimOnly("lost")
	f.advanceClock("1 minute")

	stalled, commit := f.beginTransaction()
	stalled.exec("select tq.lock_engine()")
	runResult := make(chan error, 1)
	go func() { runResult <- f.tryExec("select tq.run_chore()") }()
	f.waitUntil(`select exists (select from pg_stat_activity
		where datname = current_database() and wait_event_type = 'Lock' and query_start < now() - interval '200 ms')`)
	commit()
	require.NoError(t, receive(t, runResult))
	require.True(t, queryValue[bool](f, "select date_due <= now() + 10 * period from tq.chore"))
}
