package load_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
)

// hookedConn calls a function before and after each statement.
type hookedConn struct {
	driver.Conn
	step func()
}

func (w hookedConn) Exec(ctx context.Context, statement string, arguments ...any) error {
	w.step()
	defer w.step()
	return w.Conn.Exec(ctx, statement, arguments...)
}

// loadWithHook runs a load, calling step around each statement, and reports whether Load returned. If step calls
// runtime.Goexit, the load releases its lock without cleaning up, like a killed process.
func (f *fixture) loadWithHook(ctx context.Context, request fileload.Request, step func()) (returned bool, err error) {
	st := *f.store
	st.CH = hookedConn{st.CH, step}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err = fileload.Load(ctx, &st, request)
		returned = true
	}()
	<-done
	return returned, err
}

func TestLoad_IsAtomicAtEveryCrashPoint(t *testing.T) {
	for name, c := range map[string]struct {
		mode          fileload.Mode
		content       string
		before, after int
	}{
		"append":   {fileload.Append, february, 1, 3},
		"widening": {fileload.Append, february + "x,2025-04-01,\n", 1, 4},
		"replace":  {fileload.Replace, february, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			seen := map[int]bool{}
			for crashStep, returned := 1, false; !returned; crashStep++ {
				f.load(fileload.Replace, january)
				steps := 0
				returned, _ = f.loadWithHook(t.Context(), f.newRequest(c.mode, c.content), func() {
					if steps++; steps == crashStep {
						runtime.Goexit()
					}
				})
				rows := len(f.readRows())
				seen[rows] = true

				again := f.load(fileload.Append, c.content)
				require.Equal(t, rows == c.after, again.Unchanged, "step %d", crashStep)
				f.requireCleanedUp()
			}
			assert.Equal(t, map[int]bool{c.before: true, c.after: true}, seen)
		})
	}
}

// partialAttachConn attaches one partition of an append and exits the goroutine, which simulates a crash of ClickHouse.
type partialAttachConn struct{ driver.Conn }

func (h partialAttachConn) Exec(ctx context.Context, statement string, arguments ...any) error {
	if strings.Contains(statement, "PARTITION ALL") {
		defer runtime.Goexit()
	}
	return h.Conn.Exec(ctx, strings.Replace(statement, "PARTITION ALL", "PARTITION 202502", 1), arguments...)
}

func TestRecovery_RollsBackPartialAppend(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	whole := f.store.CH
	f.store.CH = partialAttachConn{whole}
	returned, _ := f.loadWithHook(t.Context(), f.newRequest(fileload.Append, february), func() {})
	require.False(t, returned)
	require.Len(t, f.readRows(), 2)

	f.store.CH = whole
	f.load(fileload.Append, february)
	assert.Equal(t, []string{"1\t2025-01-05\t1.5", "2\t2025-02-05\t2.5", "3\t2025-03-05\t3.5"}, f.readRows())
}

func TestRecovery_RunsOnLoadOfOtherSource(t *testing.T) {
	f := newFixture(t)
	returned, _ := f.loadWithHook(t.Context(), f.newRequest(fileload.Create, january), func() {
		if len(f.queryClickHouse("SELECT name FROM system.tables WHERE database = $database AND name = 'source_sales'")) > 0 {
			runtime.Goexit()
		}
	})
	require.False(t, returned)
	require.Zero(t, f.countRows("audience.source"))

	other := f.newRequest(fileload.Create, february)
	other.Source = "other"
	_, err := fileload.Load(t.Context(), f.store, other)
	require.NoError(t, err)
	assert.Equal(t, 2, f.countRows("audience.load"))
	f.requireCleanedUp()
}

func TestLoad_CancellationCleansUp(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	request := f.newRequest(fileload.Create, january)
	request.Progress = func(step string, _, _ int64) {
		if step == "loading" {
			cancel()
		}
	}
	_, err := fileload.Load(ctx, f.store, request)
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, f.countRows("audience.source"))
	f.requireCleanedUp()
}

func TestLoad_LostLockPreventsPublication(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	_, err := f.loadWithHook(t.Context(), f.newRequest(fileload.Append, february), func() {
		f.countRows(`(select pg_terminate_backend(pid, 60000) from pg_locks
			where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())) ended`)
	})
	require.ErrorContains(t, err, "lock on the source was lost")
	assert.Len(t, f.readRows(), 1)
}

func TestLoad_ConcurrentLoadsAreIdempotent(t *testing.T) {
	f := newFixture(t)
	var loads errgroup.Group
	for i := range 8 {
		request := f.newRequest(fileload.Append, fmt.Sprintf("id,at\n%d,2025-01-01\n", i/2))
		request.Source = []string{"sales", "other"}[i/6]
		loads.Go(func() error {
			_, err := fileload.Load(t.Context(), f.store, request)
			return err
		})
	}
	require.NoError(t, loads.Wait())
	assert.Equal(t, []string{"0\t2025-01-01", "1\t2025-01-01", "2\t2025-01-01"}, f.readRows())
	f.requireCleanedUp()
}

func TestLoad_IsAtomicForReaders(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	requests := []fileload.Request{f.newRequest(fileload.Append, february), f.newRequest(fileload.Replace, january)}
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 10 && err == nil; i++ {
			_, err = fileload.Load(t.Context(), f.store, requests[i%2])
		}
		done <- err
	}()
	for len(done) == 0 {
		assert.Contains(t, []int{1, 3}, len(f.readRows()))
	}
	require.NoError(t, <-done)
}
