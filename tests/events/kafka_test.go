package events_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestConsume_DeduplicatesAcrossGroups(t *testing.T) {
	f := newFixture(t).createSource()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "clicks"))
	require.NoError(t, err)
	defer cluster.Close()
	brokers := kgo.SeedBrokers(cluster.ListenAddrs()...)
	producer, err := kgo.NewClient(brokers, kgo.DefaultProduceTopic("clicks"))
	require.NoError(t, err)
	defer producer.Close()

	const validCount = 3000
	sent := time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)
	records := []*kgo.Record{kgo.StringRecord("not JSON"), {Key: []byte("tombstone")}}
	for n := range validCount {
		records = append(records, &kgo.Record{Key: fmt.Append(nil, n), Value: fmt.Appendf(nil, `{"id": %d}`, n%10), Timestamp: sent})
	}
	require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())

	// The low memory limit makes the consumer split each polled batch.
	ingester, err := events.New(t.Context(), f.Store, events.Options{Memory: 1 << 20})
	require.NoError(t, err)
	defer ingester.Close()
	sumCommittedOffsets := func(group string) (total int64) {
		offsets, _ := kadm.NewClient(producer).FetchOffsets(t.Context(), group)
		offsets.Each(func(o kadm.OffsetResponse) { total += o.At })
		return total
	}
	requireConsumed := func(group string) {
		testenv.WaitUntil(t, func(c *assert.CollectT) { assert.Equal(c, int64(len(records)), sumCommittedOffsets(group)) })
		f.requireExactlyOnce(validCount)
	}
	ctx, stop := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	defer consuming.Wait()
	defer stop()
	consuming.Go(func() {
		logger := slog.New(slog.NewTextHandler(t.Output(), nil))
		assert.NoError(t, ingester.Consume(ctx, "clicks", events.Topic{Connection: []kgo.Opt{brokers}, Name: "clicks", Group: "first", Logger: logger}))
	})
	requireConsumed("first")

	command := f.Command("events", "consume", "clicks", "kafka://"+cluster.ListenAddrs()[0]+"/clicks")
	require.NoError(t, command.Start())
	requireConsumed("muster-clicks")
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, command.Wait())

	assert.Equal(t, []string{"2025-03-01 00:00:00.000"}, f.queryClickHouse("select distinct toString(at) from $clicks"))
	assert.Equal(t, "not JSON", f.listRejected()[0].Event)
	assert.ErrorContains(t, ingester.Consume(t.Context(), "nowhere", events.Topic{}), "unknown source")
}
