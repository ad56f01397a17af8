package delivery_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/tests/testenv"
)

// assertExitIsDelivered has clientID enter in a delivery that is applied and then fails, and expects the next delivery to remove it.
func (c *fixture) assertExitIsDelivered(t *testing.T, target destination, clientID string, setFailing func(bool)) {
	t.Helper()
	setFailing(true)
	c.publish("vip", []string{"1", clientID})
	c.WaitUntilSQL("select error is not null from audience.delivery_status")
	c.ExecSQL("select audience.pause_destination('out')")
	require.Equal(t, sortIDs([]string{"1", clientID}), target.readMembers(t))

	setFailing(false)
	c.publish("vip", []string{"1"})
	c.resumeDestination()
	require.Equal(t, []string{"1"}, target.readMembers(t))
}

// subscribeWithOneMember delivers the member "1", and stops the clock so that no retry starts by itself.
func (c *fixture) subscribeWithOneMember(target destination) {
	c.stopClock()
	c.publish("vip", []string{"1"})
	c.subscribe("vip", target)
	c.waitUntilDelivered()
}

func TestWebhook_SendsExitAfterAppliedBatchFails(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	failures := map[string]http.HandlerFunc{
		"timeout":           func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"closed connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"redirect":          http.RedirectHandler("/other", http.StatusSeeOther).ServeHTTP,
	}
	for _, status := range []int{400, 401, 404, 408, 410, 422, 429, 500, 502, 503, 504} {
		failures[strconv.Itoa(status)] = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	var failure atomic.Pointer[http.HandlerFunc]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.Config.Handler.ServeHTTP(w, r)
		if fail := failure.Load(); fail != nil {
			(*fail)(w, r)
		}
	}))
	t.Cleanup(server.Close)
	target := e.newDestination()
	target.target = server.URL
	c.subscribeWithOneMember(target)

	for name, fail := range failures {
		t.Log(name)
		c.assertExitIsDelivered(t, target, name, func(isFailing bool) {
			if target.options.RequestTimeout = 0; !isFailing {
				failure.Store(nil)
			} else if failure.Store(&fail); name == "timeout" {
				target.options.RequestTimeout = 2
			}
			c.subscribe("vip", target)
		})
	}
}

func TestS3_SendsExitAfterStoredManifestFails(t *testing.T) {
	c, target := newFixture(t), newS3Destination(t)
	s3, _ := testenv.NewS3Bucket(t)
	var isFailing atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(s3.EndpointURL())
	proxy.ModifyResponse = func(response *http.Response) error {
		if isFailing.Load() && path.Base(response.Request.URL.Path) == "manifest.json" {
			response.StatusCode = http.StatusForbidden
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	target.options.Endpoint = server.URL
	c.subscribeWithOneMember(target)
	c.assertExitIsDelivered(t, target, "2", isFailing.Store)
}

func postEmptyBatch(t *testing.T, options webhook.Options, address string) (*webhook.Sender, error) {
	t.Helper()
	endpoint, err := options.Open(address)
	require.NoError(t, err)
	defer endpoint.Close()
	sender := endpoint.NewSender(webhook.Header{Key: "key"}, 0)
	return sender, sender.Finish(t.Context())
}

func TestSender_OnlyFailedDialsProveThatNothingArrived(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(nil)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		assert.NoError(t, server.Listener.Close())
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	server.Start()
	defer server.Close()

	sender, err := postEmptyBatch(t, webhook.Options{}, server.URL)
	require.ErrorContains(t, err, "dial")
	assert.True(t, sender.MayHaveArrived, "the request before the failed dial was answered")

	sender, err = postEmptyBatch(t, webhook.Options{}, server.URL+"/?token=hunter2")
	require.ErrorContains(t, err, "dial")
	assert.False(t, sender.MayHaveArrived)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestWebhook_SignatureMatchesStandardVerifier(t *testing.T) {
	const text = "not base64!"
	unprefixed, encodedText := strings.TrimPrefix(webhookSecret, "whsec_"), "whsec_"+base64.StdEncoding.EncodeToString([]byte(text))
	for senderSecret, verifierSecret := range map[string]string{webhookSecret: webhookSecret, unprefixed: unprefixed, text: encodedText} {
		t.Setenv("SENDER_SECRET", senderSecret)
		verifier, err := standardwebhooks.NewWebhook(verifierSecret)
		require.NoError(t, err)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.NoError(t, verifier.Verify(body, r.Header), senderSecret)
		}))
		_, err = postEmptyBatch(t, webhook.Options{SecretEnv: "SENDER_SECRET"}, server.URL)
		server.Close()
		require.NoError(t, err)
	}
	t.Setenv("SENDER_SECRET", "whsec_"+text)
	_, err := webhook.Options{SecretEnv: "SENDER_SECRET"}.Open("http://127.0.0.1/")
	require.EqualError(t, err, "SENDER_SECRET must have base64 after whsec_")
}

func TestWebhook_410DisablesDestinationUntilResumed(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.subscribeWithOneMember(e.newDestination())
	c.publish("other", makeIDRange(7, 7))
	c.subscribe("other", e.newDestination())
	c.waitUntilDelivered()

	e.rejectBatches(http.StatusGone, matchAnyBatch)
	c.publish("vip", makeIDRange(2, 3))
	c.WaitUntilSQL("select bool_and(status = 'disabled' and error like '%410 Gone%until it is resumed') from audience.delivery_status")
	c.publish("other", makeIDRange(8, 8))
	c.ExecSQL("select audience.maintain_deliveries()")
	assert.Zero(t, c.QueryValue[int]("select count(process_id) from audience.delivery_status"))
	assert.Contains(t, c.runForStdout("destination", "list"), "disabled")
	assert.Equal(t, 2, c.QueryValue[int]("select value::int from audience.metrics() where name like '%delivery_failing'"))

	e.interceptor.Store(nil)
	c.resumeDestination()
	assert.Equal(t, [][]string{makeIDRange(2, 3), makeIDRange(8, 8)}, [][]string{e.readMembers("vip"), e.readMembers("other")})
	assert.Zero(t, c.QueryValue[int]("select count(error) from audience.delivery_status"))
}

func TestWebhook_QueryIsSentAndNeverShown(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	const query = "token=hunter2&list=a%20b"
	e.setInterceptor(func(w http.ResponseWriter, r *http.Request, batch webhook.Batch) bool {
		assert.Equal(t, query, r.URL.RawQuery)
		if batch.Version == 1 {
			return false
		}
		// An http.Client would quote this invalid URL in its error.
		w.Header().Set("Location", "/%zz?"+query)
		w.WriteHeader(http.StatusFound)
		return true
	})
	c.subscribeWithOneMember(destination{target: e.URL + "/hook?" + query})
	c.publish("vip", makeIDRange(2, 2))
	assert.Contains(t, c.waitUntilFailing(), "302")
	c.WaitUntilSQL("not exists (select from tq.process where type = 'deliver' and date_finished is null)")

	assert.Contains(t, c.runForStdout("destination", "list"), e.URL+"/hook?... ")
	for _, relation := range []string{"audience.delivery_status", "audience.destination_summary", "tq.task", "tq.process"} {
		assert.NotContains(t, c.QueryValue[string]("select json_agg(r)::text from "+relation+" r"), "hunter2", relation)
	}
}
