package events_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestIngest_DeduplicatesResentEvents(t *testing.T) {
	f := newFixture(t).createSource()
	other := startServer(f.Installation, events.Options{})
	assert.Equal(t, newResult(100, 10), f.postEvents(formatEvents(0, 100), formatEvents(0, 10)))
	assert.Equal(t, newResult(50, 50), other.postEvents(formatEvents(50, 150)))
	assert.Equal(t, newResult(50, 150), f.postEvents(formatEvents(0, 200)))

	f.postEvents(formatEvents(200, 70_000)) // more than the filter's first layer holds
	f.ExecClickHouse("optimize table %s final", f.Table("source_clicks"))
	assert.Equal(t, newResult(10, 70_000), other.postEvents(formatEvents(0, 70_010)))
	assert.Equal(t, newResult(0, 1), startServer(f.Installation, events.Options{}).postEvents(`{"id":"5","at":"2030-01-01","eventId":"e5","late":true}`))
	assert.Equal(t, newResult(0, 100), f.postEvents(strings.ReplaceAll(formatEvents(0, 100), "2025-01", "2026-01")))
	f.requireExactlyOnce(70_010)

	assert.Equal(t, newResult(3, 0), f.postEvents(`{"id":"other","event_id":"e5"}`, `{"id":1}`, `{"id":1}`))
}

func TestIngest_DeduplicatesWithSaturatedFilter(t *testing.T) {
	f := newFixture(t).createSource()
	f.ExecClickHouse("insert into %s (id, at, event_id) select toString(number %% 1000), now(), 'e' || toString(number) from numbers(400000)",
		f.Table("source_clicks"))
	lowMemory := startServer(f.Installation, events.Options{Memory: 256 << 10})
	assert.Equal(t, newResult(50, 50), lowMemory.postEvents(formatEvents(399_950, 400_050)))
	assert.Equal(t, newResult(0, 100), lowMemory.postEvents(formatEvents(399_950, 400_050)))
	assert.Equal(t, http.StatusRequestEntityTooLarge, lowMemory.Send(route, formatEvents(0, 5000)).Status)
}

func TestIngest_DeduplicatesAcrossRunners(t *testing.T) {
	f := newFixture(t).createSource()
	var senders sync.WaitGroup
	for _, runner := range []fixture{f, startServer(f.Installation, events.Options{})} {
		for range 2 {
			senders.Go(func() {
				for from := 0; from < 1000; from += 100 {
					sendUntilAcknowledged(t, func() string { return runner.URL }, runner.Token, formatEvents(from, from+100))
				}
			})
		}
	}
	senders.Wait()
	f.requireExactlyOnce(1000)
}

// A killed runner's lock is free at once, while ClickHouse may still be writing its last insert.
func TestIngest_WaitsForOrphanedInsert(t *testing.T) {
	f := newFixture(t).createSource()
	shortTimeout := startServer(f.Installation, events.Options{WriteTimeout: 300 * time.Millisecond})
	running, finish := make(chan struct{}), make(chan struct{})
	var id, eventID proto.ColStr
	var orphan sync.WaitGroup
	orphan.Go(func() {
		assert.NoError(t, f.Do(t.Context(), ch.Query{
			Body: "insert into " + f.Table("source_clicks") + " (id, event_id) values", QueryID: "events into " + f.Table("source_clicks"),
			Input: proto.Input{{Name: "id", Data: &id}, {Name: "event_id", Data: &eventID}},
			OnInput: func(context.Context) error {
				if id.Rows() > 0 {
					id.Reset()
					eventID.Reset()
					return io.EOF
				}
				close(running)
				<-finish
				id.Append("0")
				eventID.Append("e0")
				return nil
			},
		}))
	})
	<-running
	assert.Equal(t, http.StatusServiceUnavailable, shortTimeout.Send(route, formatEvents(0, 1)).Status)
	close(finish)
	orphan.Wait()
	assert.Equal(t, newResult(0, 1), f.postEvents(formatEvents(0, 1)))
	f.requireExactlyOnce(1)
}

func TestIngest_BackpressureWhileLocked(t *testing.T) {
	f := newFixture(t).createSource()
	lowMemory := startServer(f.Installation, events.Options{Memory: 1 << 20})
	lowMemory.postEvents(formatEvents(0, 1))
	lock, err := f.PG.Begin(t.Context())
	require.NoError(t, err)
	_, err = lock.Exec(t.Context(), "select audience.lock_load('clicks', true)")
	require.NoError(t, err)

	const senders = 20 // whose events are more than the memory
	replies := make(chan testenv.Response, senders)
	for i := range senders {
		go func() { replies <- lowMemory.Send(route, formatEvents(i*200, i*200+200)) }()
	}
	first := <-replies
	assert.Equal(t, http.StatusTooManyRequests, first.Status)
	assert.Equal(t, "1", first.Header.Get("Retry-After"))
	f.requireExactlyOnce(1)
	require.NoError(t, lock.Rollback(t.Context()))
	for range senders - 1 {
		<-replies
	}
	for i := range senders {
		lowMemory.postEvents(formatEvents(i*200, i*200+200))
	}
	f.requireExactlyOnce(senders * 200)
}

func TestGather_SeesAcknowledgedEvents(t *testing.T) {
	f := newFixture(t).createSource()
	var isStopped atomic.Bool
	var sender sync.WaitGroup
	defer sender.Wait()
	defer isStopped.Store(true)
	sender.Go(func() {
		for from := 0; !isStopped.Load(); from += 30 {
			sendUntilAcknowledged(t, func() string { return f.URL }, f.Token, formatEvents(from, from+30))
		}
	})
	var buyers []string
	for n := range 8 {
		buyers = append(buyers, fmt.Sprint("buyer ", n))
		f.postEvents(fmt.Sprintf(`{"id": %q, "at": "2025-01-01", "paid": 5}`, buyers[n]))
		assert.Equal(t, buyers, f.ListMembers(`{"source": "clicks", "having": {"sum": "properties.paid", "eq": 5}}`))
	}
}
