package delivery_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/tests/testenv"
)

func startKafkaCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "vip"))...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// produceRecord connects with options and writes one record.
func produceRecord(t *testing.T, cluster *kfake.Cluster, options delivery.KafkaOptions) error {
	t.Helper()
	clientOptions, topic, err := options.Parse("kafka://" + cluster.ListenAddrs()[0] + "/vip")
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(clientOptions...)
	require.NoError(t, err)
	defer client.Close()
	if err := client.Ping(t.Context()); err != nil {
		return err
	}
	return client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte("1")}).FirstErr()
}

func TestKafkaOptions_MutualTLS(t *testing.T) {
	t.Parallel()
	broker, client := testenv.NewCertificate(t), testenv.NewCertificate(t)
	clientAuthorities := x509.NewCertPool()
	clientAuthorities.AddCert(client.KeyPair.Leaf)
	cluster := startKafkaCluster(t, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{broker.KeyPair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clientAuthorities,
	}))

	assert.NoError(t, produceRecord(t, cluster, delivery.KafkaOptions{
		TLSCAFile: broker.CertificateFile, TLSCertFile: client.CertificateFile, TLSKeyFile: client.KeyFile,
	}))
	assert.Error(t, produceRecord(t, cluster, delivery.KafkaOptions{TLSCAFile: broker.CertificateFile}), "no client certificate")
	for expected, options := range map[string]delivery.KafkaOptions{
		"unknown authority":           {TLSCertFile: client.CertificateFile, TLSKeyFile: client.KeyFile},
		"contains no PEM certificate": {TLSCAFile: broker.KeyFile},
		"does not match":              {TLSCertFile: client.CertificateFile, TLSKeyFile: broker.KeyFile},
	} {
		assert.ErrorContains(t, produceRecord(t, cluster, options), expected)
	}
}

func TestKafkaOptions_OAuthBearer(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "muster" || secret != "s3cret" || r.FormValue("grant_type") != "client_credentials" {
			http.Error(w, `{"error": "invalid_client"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token": "token-for-%s", "token_type": "bearer", "expires_in": 3600}`, r.FormValue("scope"))
	}))
	defer issuer.Close()

	// kfake does not implement OAUTHBEARER, so the test answers the two SASL requests.
	cluster := startKafkaCluster(t)
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		assert.Equal(t, "OAUTHBEARER", request.(*kmsg.SASLHandshakeRequest).Mechanism)
		return request.ResponseKind(), nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes) != "n,,\x01auth=Bearer token-for-kafka\x01logicalCluster=crm\x01\x01" {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return response, nil, true
	})

	t.Setenv("KAFKA_USER", "muster")
	t.Setenv("KAFKA_PASSWORD", "s3cret")
	options := delivery.KafkaOptions{
		SASL: "oauthbearer", OAuthTokenURL: issuer.URL, OAuthScope: "kafka", OAuthExtensions: map[string]string{"logicalCluster": "crm"},
	}
	assert.NoError(t, produceRecord(t, cluster, options))

	options.OAuthScope = "other"
	assert.ErrorIs(t, produceRecord(t, cluster, options), kerr.SaslAuthenticationFailed)

	t.Setenv("KAFKA_PASSWORD", "wr0ng")
	err := produceRecord(t, cluster, options)
	require.ErrorContains(t, err, "invalid_client")
	assert.NotContains(t, err.Error(), "wr0ng")
}
