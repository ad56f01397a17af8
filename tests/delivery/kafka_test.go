package delivery_test

import (
	"context"
	"maps"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

const (
	topicName      = "audiences"
	partitionCount = 3
)

// newTopic starts a broker with one topic, and returns the broker and a destination for that topic.
func newTopic(t *testing.T, cleanupPolicy string) (*kfake.Cluster, destination) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	require.NoError(t, cluster.CreateTopic(topicName, partitionCount, map[string]string{"cleanup.policy": cleanupPolicy}))
	return cluster, destination{target: "kafka://" + cluster.ListenAddrs()[0] + "/" + topicName, readMembers: func(t require.TestingT) []string {
		return applyClientMessages(t, readTopic(t, cluster), "vip")
	}}
}

func readTopic(t require.TestingT, cluster *kfake.Cluster) []*kgo.Record {
	return consumeTopic(t, cluster.ListenAddrs()[0], topicName)
}

// compactRecords keeps the last record of each key in each partition.
func compactRecords(records []*kgo.Record) (compacted []*kgo.Record) {
	type recordKey struct {
		partition int32
		key       string
	}
	latest := map[recordKey]*kgo.Record{}
	for _, record := range records {
		latest[recordKey{record.Partition, string(record.Key)}] = record
	}
	for _, record := range records {
		if latest[recordKey{record.Partition, string(record.Key)}] == record {
			compacted = append(compacted, record)
		}
	}
	return compacted
}

// applyClientMessages returns the members of audience, as held by one consumer per partition.
func applyClientMessages(t require.TestingT, records []*kgo.Record, audience string) []string {
	deliveryByClient := [partitionCount]map[string]int64{{}, {}, {}}
	for _, record := range records {
		switch message, clients := decodeJSON[delivery.ClientMessage](t, record.Value), deliveryByClient[record.Partition]; {
		case message.Audience != audience:
		case message.Last:
			maps.DeleteFunc(clients, func(_ string, delivery int64) bool { return delivery < message.Delivery })
		case message.Member:
			clients[message.Client] = message.Delivery
		default:
			delete(clients, message.Client)
		}
	}
	var ids []string
	for _, clients := range deliveryByClient {
		for id := range clients {
			ids = append(ids, id)
		}
	}
	return sortIDs(ids)
}

func TestKafka_SendsExitAfterAppendedRecordsFail(t *testing.T) {
	c := newFixture(t)
	cluster, target := newTopic(t, "delete")
	c.subscribeWithOneMember(target)
	// Client 2 exits first in the delivery, in another partition than the client who enters.
	c.publish("vip", []string{"1", "2"})
	c.waitUntilDelivered()
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topicName)
	getPartition := func(id string) int32 {
		return int32(partitioner.Partition(&kgo.Record{Key: []byte(id)}, partitionCount))
	}
	enteringID := "3"
	for getPartition(enteringID) == getPartition("2") {
		enteringID += "0"
	}
	failure := cluster.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Produce}, Topic: topicName, Partitions: []int32{getPartition("2")}, Err: kerr.InvalidRecord, Count: -1,
	})
	c.publish("vip", []string{"1", enteringID})
	assert.Contains(t, c.waitUntilFailing(), "INVALID_RECORD")
	require.Equal(t, []string{"1", "2", enteringID}, target.readMembers(t))

	failure.Remove()
	c.publish("vip", []string{"1"})
	c.resumeDestination()
	assert.Equal(t, []string{"1"}, target.readMembers(t))
}

func TestKafka_CompactedTopicRequiresCompositeKey(t *testing.T) {
	c := newFixture(t)
	c.stopClock()
	cluster, target := newTopic(t, "compact")
	c.publish("vip", makeIDRange(1, 9))
	c.subscribe("vip", target)
	assert.Regexp(t, `cleanup.policy=compact.*"composite_key"`, c.waitUntilFailing())
	assert.Empty(t, readTopic(t, cluster))

	c.runForStdout("destination", "add", "out", target.target, "--composite-key")
	c.resumeDestination()
	c.publish("vip", makeIDRange(5, 9))
	c.waitUntilDelivered()
	c.publish("a/b", makeIDRange(1, 6))
	c.ExecSQL("select audience.subscribe('out', 'a/b')")
	c.waitUntilDelivered()

	records := compactRecords(readTopic(t, cluster))
	assert.Equal(t, makeIDRange(5, 9), applyClientMessages(t, records, "vip"))
	assert.Equal(t, makeIDRange(1, 6), applyClientMessages(t, records, "a/b"))
	var exitKeys []string
	for _, record := range records {
		if message := decodeJSON[delivery.ClientMessage](t, record.Value); !message.Member && !message.Last {
			exitKeys = append(exitKeys, string(record.Key))
		}
	}
	assert.ElementsMatch(t, []string{"vip/1", "vip/2", "vip/3", "vip/4"}, exitKeys)
}

func TestKafka_CompactionKeepsEveryManifest(t *testing.T) {
	c, e, files := newFixture(t), newEndpoint(t), newS3Destination(t)
	c.stopClock()
	cluster, target := newTopic(t, "compact,delete")
	target.options = files.options
	target.options.Files = files.target
	c.publish("vip", makeIDRange(1, 3))
	c.subscribe("vip", target)
	assert.Contains(t, c.waitUntilFailing(), "cleanup.policy=compact,delete")

	target.options.CompositeKey = true
	c.subscribe("vip", target)
	c.resumeDestination()
	for first := 2; first <= 4; first++ {
		c.publish("vip", makeIDRange(first, first+2))
		c.waitUntilDelivered()
	}
	assert.Len(t, compactRecords(readTopic(t, cluster)), 4)
	startRelay(t, server.KafkaRelayConfig{From: target.target, To: e.URL, S3: target.options.S3Options})
	testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Len(t, e.listBatches(), 4) })
	for index, batch := range e.listBatches() {
		assert.Equal(t, index+1, batch.Version)
	}
}

func TestKafka_RefusesTopicWithUnreadableCleanupPolicy(t *testing.T) {
	c := newFixture(t)
	c.stopClock()
	cluster, target := newTopic(t, "delete")
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	c.publish("vip", makeIDRange(1, 3))
	c.subscribe("vip", target)
	assert.Contains(t, c.waitUntilFailing(), "grant DescribeConfigs")

	target.options.CompositeKey = true
	c.subscribe("vip", target)
	c.resumeDestination()
	assert.Equal(t, makeIDRange(1, 3), target.readMembers(t))
}

func TestKafka_FullDeliveryDropsUnlistedClients(t *testing.T) {
	c := newFixture(t)
	cluster, target := newTopic(t, "delete")
	// Unsubscribing discards the set that the destination holds, so no delivery names the clients who exit meanwhile.
	for _, ids := range [][]string{makeIDRange(1, 20), makeIDRange(20, 21), {}} {
		c.publish("vip", ids)
		c.subscribe("vip", target)
		c.waitUntilDelivered()
		assert.Equal(t, ids, target.readMembers(t))
		c.ExecSQL("select audience.unsubscribe('out', 'vip')")
	}
	for _, record := range readTopic(t, cluster) {
		message := decodeJSON[delivery.ClientMessage](t, record.Value)
		assert.True(t, message.Full)
		assert.Equal(t, []int64{20, 2, 0}[message.Version-1], message.Size)
		assert.Equal(t, message.Client, string(record.Key))
	}
}

func TestRelay_StopsOn410AndResumesAfterRestart(t *testing.T) {
	l := newRelayFixture(t, 1)
	l.rejectBatches(http.StatusGone, matchAnyBatch)
	l.produceManifest(0, l.uploadVersion("vip", 1))
	l.config.To += "/?token=hunter2"
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	err := server.RunKafkaRelay(ctx, l.config)
	require.ErrorContains(t, err, "410 Gone")
	assert.NotContains(t, err.Error(), "hunter2")

	l.interceptor.Store(nil)
	startRelay(t, l.config)
	l.waitUntilCommitted(map[int32]int64{0: 1})
	assert.Equal(t, []string{"1"}, l.readMembers("vip"))
}
