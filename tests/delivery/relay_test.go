package delivery_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// relayFixture is a topic, a bucket and an endpoint, with the test in place of Muster.
type relayFixture struct {
	*endpoint

	t                     *testing.T
	kafka                 *kgo.Client
	s3                    *minio.Client
	broker, topic, bucket string
	config                server.KafkaRelayConfig
}

func newRelayFixture(t *testing.T, partitions int32) *relayFixture {
	t.Parallel()
	l := &relayFixture{t: t, endpoint: newEndpoint(t)}
	l.broker, l.topic = testenv.NewKafkaTopic(t, partitions)
	l.s3, l.bucket = testenv.NewS3Bucket(t)
	l.config = server.KafkaRelayConfig{From: "kafka://" + l.broker + "/" + l.topic, Group: l.topic, To: l.URL, S3: newS3Options(l.s3.EndpointURL().String())}
	var err error
	l.kafka, err = kgo.NewClient(kgo.SeedBrokers(l.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	require.NoError(t, err)
	t.Cleanup(l.kafka.Close)
	return l
}

// uploadVersion stores the files of a version in which the client of that number replaces the one before.
func (l *relayFixture) uploadVersion(audience string, version int) delivery.Manifest {
	key := fmt.Sprint(audience, "-", version)
	put := func(name string, id int) export.File {
		content := fmt.Sprintf("client_id\n%d\n", id)
		_, err := l.s3.PutObject(l.t.Context(), l.bucket, key+"/"+name, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
		require.NoError(l.t, err)
		sum := sha256.Sum256([]byte(content))
		return export.File{Name: name, SHA256: hex.EncodeToString(sum[:])}
	}
	return delivery.Manifest{
		Header:   webhook.Header{Key: key, Audience: audience, Version: version},
		Location: "s3://" + l.bucket + "/" + key, Format: export.CSV, Entered: put("entered.csv", version), Exited: new(put("exited.csv", version-1)),
	}
}

func (l *relayFixture) produceManifest(partition int32, manifest delivery.Manifest) {
	value, err := json.Marshal(manifest)
	require.NoError(l.t, err)
	record := &kgo.Record{Topic: l.topic, Partition: partition, Key: []byte(manifest.Audience), Value: value}
	require.NoError(l.t, l.kafka.ProduceSync(l.t.Context(), record).FirstErr())
}

func (l *relayFixture) waitUntilCommitted(expected map[int32]int64) {
	l.t.Helper()
	testenv.WaitUntil(l.t, func(t *assert.CollectT) {
		offsets, err := kadm.NewClient(l.kafka).FetchOffsets(l.t.Context(), l.topic)
		require.NoError(t, err)
		committed := map[int32]int64{}
		offsets.Each(func(o kadm.OffsetResponse) { committed[o.Partition] = o.At })
		assert.Equal(t, expected, committed)
	})
}

func (l *relayFixture) waitUntilReceived(count int) {
	l.t.Helper()
	testenv.WaitUntil(l.t, func(t *assert.CollectT) { assert.Len(t, l.listBatches(), count) })
}

// blockAudiences keeps the batches of some audiences waiting until release is called.
func (l *relayFixture) blockAudiences(prefix string) (release func()) {
	released := make(chan struct{})
	l.setInterceptor(func(_ http.ResponseWriter, r *http.Request, batch webhook.Batch) bool {
		if strings.HasPrefix(batch.Audience, prefix) {
			select {
			case <-released:
			case <-r.Context().Done():
				return true
			}
		}
		return false
	})
	return func() { close(released) }
}

// The endpoint responds only once all ten requests are in flight, so sequential handling would deadlock.
func TestRelay_HandlesAudiencesConcurrently(t *testing.T) {
	l := newRelayFixture(t, 1)
	var arrived sync.WaitGroup
	arrived.Add(10)
	l.setInterceptor(func(_ http.ResponseWriter, _ *http.Request, batch webhook.Batch) bool {
		if batch.Version == 1 {
			arrived.Done()
			arrived.Wait()
		}
		return false
	})
	for audience := range 10 {
		for version := 1; version <= 3; version++ {
			l.produceManifest(0, l.uploadVersion(fmt.Sprint("a", audience), version))
		}
	}
	startRelay(t, l.config)
	l.waitUntilCommitted(map[int32]int64{0: 30})
	latest := map[string]int{}
	for _, batch := range l.listBatches() {
		latest[batch.Audience]++
		assert.Equal(t, latest[batch.Audience], batch.Version, "versions stay in order")
	}
	assert.Len(t, latest, 10)
}

func TestRelay_CommitsOnlyFinishedPrefixAcrossRebalance(t *testing.T) {
	l := newRelayFixture(t, 2)
	release := l.blockAudiences("slow")
	for partition := range int32(2) {
		quick, slow := fmt.Sprint("quick", partition), fmt.Sprint("slow", partition)
		for _, manifest := range []delivery.Manifest{l.uploadVersion(quick, 1), l.uploadVersion(slow, 1), l.uploadVersion(quick, 2), l.uploadVersion(slow, 2)} {
			l.produceManifest(partition, manifest)
		}
	}
	stopFirst := startRelay(t, l.config)
	l.waitUntilReceived(4)
	startRelay(t, l.config)
	testenv.WaitUntil(t, func(t *assert.CollectT) {
		groups, err := kadm.NewClient(l.kafka).DescribeGroups(l.t.Context(), l.topic)
		require.NoError(t, err)
		require.Len(t, groups[l.topic].Members, 2)
		for _, member := range groups[l.topic].Members {
			assigned, ok := member.Assigned.AsConsumer()
			require.True(t, ok && len(assigned.Topics) == 1 && len(assigned.Topics[0].Partitions) == 1)
		}
	})
	stopFirst()
	l.waitUntilCommitted(map[int32]int64{0: 1, 1: 1})
	assert.Len(t, l.listBatches(), 4)

	release()
	l.waitUntilCommitted(map[int32]int64{0: 4, 1: 4})
	for _, audience := range []string{"quick0", "quick1", "slow0", "slow1"} {
		assert.Equal(t, []string{"2"}, l.readMembers(audience))
	}
}

func TestRelay_PausesFetchingBehindSlowMessage(t *testing.T) {
	l := newRelayFixture(t, 1)
	release := l.blockAudiences("slow")
	slow, quick := l.uploadVersion("slow", 1), l.uploadVersion("quick", 1)
	l.produceManifest(0, slow)
	for i := range 1010 {
		quick.Key, quick.Audience = fmt.Sprint(i), fmt.Sprint(i%8)
		l.produceManifest(0, quick)
	}
	startRelay(t, l.config)
	testenv.WaitUntil(t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, len(l.listBatches()), 999) })
	release()
	l.produceManifest(0, l.uploadVersion("slow", 2))
	l.waitUntilCommitted(map[int32]int64{0: 1012})
}

func TestRelay_DeadLettersOnlyInvalidMessages(t *testing.T) {
	l := newRelayFixture(t, 1)
	var attempts atomic.Int32
	l.setInterceptor(func(w http.ResponseWriter, _ *http.Request, batch webhook.Batch) bool {
		attempt := attempts.Add(1)
		if attempt <= 3 {
			w.WriteHeader([]int{http.StatusUnauthorized, http.StatusUnprocessableEntity, http.StatusBadGateway}[attempt-1])
		}
		return attempt <= 3
	})
	missing, damaged := l.uploadVersion("missing", 1), l.uploadVersion("damaged", 1)
	missing.Entered.Name, damaged.Entered.SHA256 = "other.csv", damaged.Exited.SHA256
	for _, manifest := range []delivery.Manifest{{Header: webhook.Header{Audience: "junk"}}, missing, damaged, l.uploadVersion("unlucky", 1)} {
		l.produceManifest(0, manifest)
	}

	command := testenv.NewCommand(t, nil, "deliver", l.config.From, l.URL, "--group", l.topic,
		"--endpoint", l.config.S3.Endpoint, "--access-key-env", testenv.S3AccessKeyEnv, "--secret-key-env", testenv.S3SecretKeyEnv)
	require.NoError(t, command.Start())
	l.waitUntilCommitted(map[int32]int64{0: 4})
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	require.NoError(t, command.Wait())

	require.Len(t, l.listBatches(), 1)
	assert.Equal(t, "unlucky", l.listBatches()[0].Audience)
	reasons := map[string]string{}
	for _, deadLetter := range consumeTopic(t, l.broker, l.topic+".dead") {
		reasons[string(deadLetter.Key)] = string(deadLetter.Headers[0].Value)
	}
	require.Len(t, reasons, 3)
	for audience, reason := range map[string]string{"junk": "not the manifest", "missing": "does not exist", "damaged": "checksum"} {
		assert.Contains(t, reasons[audience], reason)
	}
}
