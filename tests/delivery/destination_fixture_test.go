package delivery_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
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

// destination is the receiving side of a delivery.
type destination struct {
	target  string
	options delivery.Options
	// readMembers applies all that has arrived for the audience "vip", as the docs tell a receiver to.
	readMembers func(require.TestingT) []string
	// breakpoint, if the destination has one, is a point within a delivery at which it can be blocked.
	breakpoint *breakpoint
}

// destinations makes one of each kind.
var destinations = map[string]func(*testing.T) destination{
	"folder": func(t *testing.T) destination { return newDirectoryDestination(t, export.Parquet) },
	"s3":     newS3Destination,
	"webhook": func(t *testing.T) destination {
		return newEndpoint(t).newDestination()
	},
	"kafka clients": newKafkaDestination,
	"kafka versions": func(t *testing.T) destination {
		files, endpoint := newS3Destination(t), newEndpoint(t)
		broker, topic := testenv.NewKafkaTopic(t, 2)
		target := "kafka://" + broker + "/" + topic
		startRelay(t, server.KafkaRelayConfig{From: target, Group: topic, To: endpoint.URL, S3: files.options.S3Options})
		files.options.Files, files.options.Format = files.target, export.Gzip
		return destination{target, files.options, endpoint.newDestination().readMembers, files.breakpoint}
	},
}

// breakpoint blocks the nth request after it is armed, until the sender disconnects.
type breakpoint struct {
	countdown atomic.Int32
	reached   chan struct{}
}

func newBreakpoint() *breakpoint { return &breakpoint{reached: make(chan struct{}, 1)} }

func (p *breakpoint) blockIfArmed(r *http.Request) {
	if p.countdown.Add(-1) == 0 {
		p.reached <- struct{}{}
		<-r.Context().Done()
	}
}

// endpoint is a webhook that checks signatures, and that a key always comes with the same body.
type endpoint struct {
	*httptest.Server

	midway *breakpoint
	// interceptor may reject a batch by returning true, having written a status.
	interceptor atomic.Pointer[func(http.ResponseWriter, *http.Request, webhook.Batch) bool]

	mu      sync.Mutex
	bodies  map[string]string
	batches []webhook.Batch
}

func newEndpoint(t *testing.T) *endpoint {
	e := &endpoint{midway: newBreakpoint(), bodies: map[string]string{}}
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	require.NoError(t, err)
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		var batch webhook.Batch
		assert.NoError(t, verifier.Verify(body, r.Header))
		assert.NoError(t, json.Unmarshal(body, &batch))
		assert.Equal(t, batch.Key, r.Header.Get("Webhook-Id"))
		if interceptor := e.interceptor.Load(); interceptor != nil && (*interceptor)(w, r, batch) {
			return
		}
		e.mu.Lock()
		if before, isRepeat := e.bodies[batch.Key]; isRepeat {
			assert.Equal(t, before, string(body))
		} else {
			e.bodies[batch.Key], e.batches = string(body), append(e.batches, batch)
		}
		e.mu.Unlock()
		e.midway.blockIfArmed(r)
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *endpoint) setInterceptor(interceptor func(http.ResponseWriter, *http.Request, webhook.Batch) bool) {
	e.interceptor.Store(&interceptor)
}

// rejectBatches responds with status to the batches that matches selects.
func (e *endpoint) rejectBatches(status int, matches func(webhook.Batch) bool) {
	e.setInterceptor(func(w http.ResponseWriter, _ *http.Request, batch webhook.Batch) bool {
		isPicked := matches(batch)
		if isPicked {
			w.WriteHeader(status)
		}
		return isPicked
	})
}

// listBatches returns the batches so far, without duplicates.
func (e *endpoint) listBatches() []webhook.Batch {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.batches)
}

func (e *endpoint) readMembers(audience string) []string {
	members := memberSet{}
	for _, batch := range e.listBatches() {
		if batch.Audience == audience {
			members.apply(batch.Entered, batch.Exited)
		}
	}
	return members.listIDs()
}

func (e *endpoint) newDestination() destination {
	options := delivery.Options{Options: webhook.Options{Batch: 10}}
	return destination{e.URL, options, func(require.TestingT) []string { return e.readMembers("vip") }, e.midway}
}

func newDirectoryDestination(t *testing.T, format export.Format) destination {
	dir := t.TempDir()
	return destination{target: dir, options: delivery.Options{Format: format}, readMembers: func(t require.TestingT) []string {
		manifests, err := filepath.Glob(filepath.Join(dir, "vip", "*", "manifest.json"))
		require.NoError(t, err)
		return replayManifests(t, manifests, os.ReadFile)
	}}
}

func newS3Destination(t *testing.T) destination {
	s3, bucket := testenv.NewS3Bucket(t)
	midway, proxy := newBreakpoint(), httputil.NewSingleHostReverseProxy(s3.EndpointURL())
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method == http.MethodPut {
			midway.blockIfArmed(response.Request)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	options := delivery.Options{S3Options: newS3Options(server.URL)}
	return destination{"s3://" + bucket + "/out/", options, func(t require.TestingT) []string {
		var manifests []string
		for object := range s3.ListObjects(context.Background(), bucket, minio.ListObjectsOptions{Prefix: "out/vip/", Recursive: true}) {
			if require.NoError(t, object.Err); path.Base(object.Key) == "manifest.json" {
				manifests = append(manifests, object.Key)
			}
		}
		return replayManifests(t, manifests, func(key string) ([]byte, error) { return downloadObject(s3, bucket, key) })
	}, midway}
}

func newS3Options(endpoint string) export.S3Options {
	return export.S3Options{Endpoint: endpoint, AccessKeyEnv: testenv.S3AccessKeyEnv, SecretKeyEnv: testenv.S3SecretKeyEnv}
}

func downloadObject(s3 *minio.Client, bucket, key string) ([]byte, error) {
	object, err := s3.GetObject(context.Background(), bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}

// replayManifests applies deliveries of files in the order of their names, and checks each against its manifest.
func replayManifests(t require.TestingT, manifests []string, read func(string) ([]byte, error)) []string {
	members := memberSet{}
	for _, name := range sortIDs(manifests) {
		text, err := read(name)
		require.NoError(t, err)
		manifest := decodeJSON[delivery.Manifest](t, text)
		ids := func(file export.File) []string {
			content, err := read(path.Join(path.Dir(name), file.Name))
			require.NoError(t, err)
			return readVerifiedIDs(t, content, manifest.Format, file)
		}
		members.apply(ids(manifest.Entered), ids(*manifest.Exited))
		require.Len(t, members, int(manifest.Size))
	}
	return members.listIDs()
}

func readVerifiedIDs(t require.TestingT, content []byte, format export.Format, described export.File) []string {
	sum := sha256.Sum256(content)
	require.Equal(t, hex.EncodeToString(sum[:]), described.SHA256)
	require.Len(t, content, int(described.Bytes))
	file, err := export.Spool(func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
	require.NoError(t, err)
	defer file.Close()
	var ids []string
	require.NoError(t, export.ReadIDs(file, format, func(id []byte) error {
		ids = append(ids, string(id))
		return nil
	}))
	require.Len(t, ids, int(described.Rows))
	return sortIDs(ids)
}

func newKafkaDestination(t *testing.T) destination {
	broker, topic := testenv.NewKafkaTopic(t, 3)
	return destination{target: "kafka://" + broker + "/" + topic, readMembers: func(t require.TestingT) []string {
		members, seen := memberSet{}, map[string]string{}
		for _, record := range consumeTopic(t, broker, topic) {
			message := decodeJSON[delivery.ClientMessage](t, record.Value)
			require.Equal(t, message.Client, string(record.Key))
			if before, isRepeat := seen[message.Key]; isRepeat {
				require.Equal(t, before, string(record.Value))
			} else if seen[message.Key] = string(record.Value); message.Member {
				members[message.Client] = true
			} else {
				delete(members, message.Client)
			}
		}
		return members.listIDs()
	}}
}

// consumeTopic returns every record of a topic.
func consumeTopic(t require.TestingT, broker, topic string) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Timeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(50*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	require.NoError(t, err)
	total := 0
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	for len(records) < total {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func startRelay(t *testing.T, config server.KafkaRelayConfig) (stop func()) {
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	config.Tuning = []kgo.Opt{kgo.HeartbeatInterval(100 * time.Millisecond), kgo.AutoCommitInterval(100 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond)}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, server.RunKafkaRelay(ctx, config)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}
