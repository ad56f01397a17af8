package delivery_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/tests/testenv"
)

func matchAnyBatch(webhook.Batch) bool { return true }

func TestDelivery_SynchronizesEverySink(t *testing.T) {
	t.Parallel()
	for kind, newDestination := range destinations {
		t.Run(kind, func(t *testing.T) {
			c := newFixture(t)
			target := newDestination(t)
			for _, ids := range [][]string{makeIDRange(1, 33), sortIDs(append([]string{"cr\r\nlf"}, edgeCaseIDs...)), {}, makeIDRange(5, 6)} {
				c.publish("vip", ids)
				c.subscribe("vip", target)
				c.waitUntilDelivered()
				testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Equal(t, ids, target.readMembers(t)) })
			}
		})
	}
}

func TestDelivery_SendsNetDeltaAfterOutage(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.stopClock()
	c.publish("vip", makeIDRange(1, 5))
	c.subscribe("vip", e.newDestination())
	c.waitUntilDelivered()

	e.Close()
	c.publish("vip", makeIDRange(3, 8))
	assert.Contains(t, c.waitUntilFailing(), "dial")
	c.publish("vip", makeIDRange(20, 30))
	c.publish("vip", makeIDRange(2, 6))
	assert.False(t, c.QueryValue[bool]("select audience.is_delivered(audience.feed_position())"))
	assert.True(t, c.QueryValue[bool]("select audience.is_delivered(1)"))

	// The acknowledged set is retained after the version history expires.
	c.ExecSQL(`update audience.settings set keep_versions = '0', delete_after = '0'; select audience.expire_versions();
		update audience.stored_set set date_used = '2000-01-01' where durable; select audience.expire_sets()`)
	require.Equal(t, 1, c.QueryValue[int]("select count(*) from audience.version"))
	require.True(t, c.QueryValue[bool]("select exists (select from audience.subscription s join audience.stored_set t on t.id = s.acknowledged_set)"))

	restarted := httptest.NewServer(e.Config.Handler)
	t.Cleanup(restarted.Close)
	c.ExecSQL("update audience.destination set target = $1", restarted.URL)
	c.resumeDestination()
	batches := e.listBatches()
	require.Len(t, batches, 2)
	assert.True(t, batches[0].Full)
	assert.Equal(t, webhook.Batch{
		Header: webhook.Header{Key: batches[1].Key, Audience: "vip", Version: 4, Delivery: batches[1].Delivery, Size: 5},
		Batch:  1, Last: true, Entered: []string{"6"}, Exited: []string{"1"},
	}, batches[1])
	assert.True(t, c.QueryValue[bool]("select audience.is_delivered(audience.feed_position())"))
}

func TestDelivery_RecoversAfterInterruption(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	var firsts atomic.Int32
	thirdFails := func(batch webhook.Batch) bool {
		if batch.Batch == 1 {
			firsts.Add(1)
		}
		return batch.Batch == 3
	}
	e.rejectBatches(http.StatusInternalServerError, thirdFails)
	c.publish("vip", makeIDRange(1, 50))
	c.subscribe("vip", e.newDestination())
	c.waitUntilFailing()
	e.rejectBatches(http.StatusInternalServerError, func(batch webhook.Batch) bool { return thirdFails(batch) && false })
	c.resumeDestination()
	assert.Equal(t, makeIDRange(1, 50), e.readMembers("vip"))
	assert.EqualValues(t, 1, firsts.Load(), "the batches that were taken are not sent again")

	e.rejectBatches(http.StatusInternalServerError, thirdFails)
	c.publish("vip", makeIDRange(16, 65))
	c.waitUntilFailing()
	c.publish("vip", makeIDRange(1, 50))
	e.interceptor.Store(nil)
	c.resumeDestination()
	assert.Equal(t, makeIDRange(1, 50), e.readMembers("vip"))
}

func TestWebhook_HonoursRetryAfter(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	arrivals := make(chan time.Time, 10)
	e.setInterceptor(func(w http.ResponseWriter, _ *http.Request, _ webhook.Batch) bool {
		arrivals <- time.Now()
		if w.Header().Set("Retry-After", "1"); len(arrivals) > 1 {
			w.Header().Set("Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
		}
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	c.publish("vip", makeIDRange(1, 5))
	c.subscribe("vip", e.newDestination())
	c.WaitUntilSQL("select date_next_try > now() + interval '55 minutes' from audience.delivery_status")
	c.publish("vip", makeIDRange(1, 6))
	assert.True(t, c.QueryValue[bool]("select date_next_try > now() + interval '55 minutes' from audience.delivery_status"))
	require.Len(t, arrivals, 2)
	first := <-arrivals
	assert.GreaterOrEqual(t, (<-arrivals).Sub(first), time.Second)
}

func TestWebhook_DoesNotFollowRedirect(t *testing.T) {
	c, elsewhere := newFixture(t), newEndpoint(t)
	moved := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer moved.Close()
	c.publish("vip", makeIDRange(1, 5))
	c.subscribe("vip", destination{target: moved.URL})
	assert.Contains(t, c.waitUntilFailing(), "307")
	assert.Empty(t, elsewhere.listBatches())
}

func TestKafka_AuthenticatesWithNamedVariables(t *testing.T) {
	t.Setenv("FIXTURE_USER", "club")
	t.Setenv("FIXTURE_PASSWORD", "pa55word")
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "vip"), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "club", "pa55word"))
	require.NoError(t, err)
	defer cluster.Close()
	c := &fixture{Installation: testenv.New(t)}
	c.CreateSource("memberships", "", "(rule_id UInt32, id String) engine = MergeTree order by rule_id")
	c.publish("vip", makeIDRange(1, 5))
	target := destination{target: "kafka://" + cluster.ListenAddrs()[0] + "/vip"}
	target.options.KafkaOptions = delivery.KafkaOptions{SASL: "scram-sha-512", UserEnv: "FIXTURE_USER", PasswordEnv: "FIXTURE_UNSET"}
	c.subscribe("vip", target)
	assert.Equal(t, "the environment variable FIXTURE_UNSET is not set", c.waitUntilFailing())

	target.options.PasswordEnv = "FIXTURE_PASSWORD"
	c.subscribe("vip", target)
	c.resumeDestination()
	assert.NotContains(t, c.QueryValue[string]("select concat(json_agg(t), json_agg(d)) from tq.task t, audience.destination d"), "pa55word")
}

func TestDestination_Commands(t *testing.T) {
	c, dir := newFixture(t), t.TempDir()
	const name = "../a/b"
	c.publish(name, makeIDRange(1, 3))
	c.runForStdout("destination", "add", "out", dir, "--format", "csv.gz", "--audience", name)
	c.waitUntilDelivered()
	c.runForStdout("destination", "resend", "out")
	c.waitUntilDelivered()
	manifests, err := filepath.Glob(filepath.Join(dir, "%2E.%2Fa%2Fb", "*", "manifest.json"))
	require.NoError(t, err)
	require.Len(t, manifests, 2)
	text, err := os.ReadFile(manifests[1])
	require.NoError(t, err)
	resent := decodeJSON[delivery.Manifest](t, text)
	assert.True(t, resent.Full && resent.Entered.Rows == 3 && resent.Format == export.Gzip, "%+v", resent)

	c.runForStdout("destination", "pause", "out")
	assert.Equal(t, []string{"out", dir, name, "paused", "1", "1", "00:00:00"}, strings.Fields(strings.Split(c.runForStdout("destination", "list"), "\n")[1]))
	c.runForStdout("destination", "resume", "out")
	_, err = c.PG.Exec(t.Context(), "select audience.drop($1)", name)
	require.ErrorContains(t, err, `is delivered to "out"`)
	assert.Contains(t, c.RunMusterExpectingError("destination", "add", "out", t.TempDir()), "another target")
	assert.Contains(t, c.RunMusterExpectingError("destination", "subscribe", "nowhere", name), `unknown destination "nowhere"`)
	c.runForStdout("destination", "unsubscribe", "out", name)
	assert.Contains(t, c.RunMusterExpectingError("destination", "resend", "out", name), "does not get")
	c.runForStdout("destination", "remove", "out")
	c.ExecSQL("select audience.drop($1)", name)
}

func TestDelivery_RecoversFromMissingDirectoryAndCancellation(t *testing.T) {
	c := newFixture(t)
	c.stopClock()
	target := newDirectoryDestination(t, export.CSV)
	require.NoError(t, os.Remove(target.target))
	c.publish("vip", makeIDRange(1, 3))
	c.subscribe("vip", target)
	c.WaitUntilSQL("select error like '%no such file%' from audience.delivery_status")
	c.ExecSQL("select tq.cancel(process_id) from audience.delivery_status")
	require.NoError(t, os.Mkdir(target.target, 0o700))
	c.ExecSQL("select audience.maintain_deliveries()")
	c.waitUntilDelivered()
	assert.Equal(t, makeIDRange(1, 3), target.readMembers(t))
}

func TestDestination_RejectsInvalidInputWithoutQuotingSecrets(t *testing.T) {
	c := newFixtureWithoutRunner(t)
	for _, bad := range []struct{ target, options, expected string }{
		{"relative/folder", `{}`, "a target is"},
		{"https://ann:hunter2@example.com/", `{}`, "a target is"},
		{"https://example.com/#key=hunter2", `{}`, "a target is"},
		{"https://example.com/", `{"token_env": "MUSTER_POSTGRES"}`, "other than those of Muster's own"},
		{"https://example.com/", `{"token_env": "PGPASSWORD"}`, "other than those of Muster's own"},
		{"https://example.com/", `{"secret_env": "hunter2"}`, "name of an environment variable"},
		{"https://example.com/", `{"secret": "hunter2"}`, `no option "secret"`},
		{"https://example.com/", `{"batch": 0}`, "from 1 to"},
		{"https://example.com/", `[]`, "JSON object"},
		{"s3://bucket", `{"endpoint": "https://ann:hunter2@example.com"}`, "https://host:port"},
		{"kafka://example.com:9092/t", `{"format": "csv"}`, `need the option "files"`},
		{"kafka://example.com:9092/t", `{"credentials": "iam"}`, `need the option "files"`},
		{"kafka://example.com:9092/t", `{"tls_ca_file": "ca.pem"}`, "an absolute path"},
		{"kafka://example.com:9092/t", `{"tls_key_file": "/key.pem"}`, `requires "tls_cert_file"`},
		{"kafka://example.com:9092/t", `{"sasl": "oauthbearer"}`, `requires the option "oauth_token_url"`},
		{"kafka://example.com:9092/t", `{"sasl": "plain", "oauth_scope": "a"}`, `"sasl" to be oauthbearer`},
		{"kafka://example.com:9092/t", `{"sasl": "oauthbearer", "oauth_token_url": "https://example.com/", "oauth_extensions": {"a": 1}}`, "object of strings"},
		{"s3://bucket", `{"profile": "crm"}`, `"credentials" to be profile`},
		{"s3://bucket", `{"iam_endpoint": "https://example.com"}`, `"credentials" to be iam`},
		{"s3://bucket", `{"credentials": "iam", "access_key_env": "KEY"}`, `"credentials" to be keys`},
		{"s3://bucket", `{"external_id": "hunter2"}`, `require "role_arn"`},
		{"/out", `{"format": "xlsx"}`, "csv.gz or parquet"},
		{"/out", `{"source": "memberships", "columns": ["nope"]}`, `unknown column "nope"`},
	} {
		_, err := c.PG.Exec(t.Context(), "select audience.add_destination('out', $1, $2)", bad.target, bad.options)
		require.ErrorContains(t, err, bad.expected, bad)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestDestination_RequiresAdministrator(t *testing.T) {
	c := newFixtureWithoutRunner(t)
	role := c.Database
	c.ExecSQL("create role " + role + "; grant " + role + " to current_user")
	defer c.ExecSQL("drop owned by " + role + "; drop role " + role)
	c.ExecSQL("select audience.add_destination('out', $1), audience.define('vip', $2)", t.TempDir(), c.createRule(nil))
	as := func(statement string) error {
		return pgx.BeginFunc(context.Background(), c.PG, func(tx pgx.Tx) error {
			_, err := tx.Exec(t.Context(), "set local role "+role+"; "+statement)
			return err
		})
	}
	for _, members := range []string{"submitter", "worker"} {
		c.ExecSQL("select audience.set_role($1::text::regrole, $2)", role, members)
		require.ErrorContains(t, as("select audience.add_destination('mine', '/tmp')"), "permission denied", members)
		require.NoError(t, as("select audience.subscribe('out', 'vip'); table audience.delivery_status; select audience.feed_snapshot()"), members)
	}
}

func TestDelivery_ReportsAndRetriesBinaryError(t *testing.T) {
	c := newFixture(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "acc\xe8s refus\xe9\x00 par le proxy", http.StatusBadRequest)
	}))
	t.Cleanup(proxy.Close)
	target := newS3Destination(t)
	target.options.Endpoint, target.options.Region = proxy.URL, "eu-west-1"
	c.publish("vip", makeIDRange(1, 3))
	c.subscribe("vip", target)
	c.WaitUntilSQL("select count(*) > 0 from tq.process where type = 'deliver' and date_finished is not null")
	require.Equal(t, "failing", c.QueryValue[string]("select status from audience.delivery_status"))
	assert.Contains(t, c.waitUntilFailing(), "par le proxy")
}

// Such a delivery would keep one of the few slots for deliveries until its time limit.
func TestKafka_TimesOutWithoutAcknowledgement(t *testing.T) {
	c := newFixture(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "vip"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, errors.New("the connection is cut"), true
	})
	c.publish("vip", makeIDRange(1, 3))
	c.subscribe("vip", destination{target: "kafka://" + cluster.ListenAddrs()[0] + "/vip"})
	assert.Contains(t, c.waitUntilFailing(), "produce to vip")
}
