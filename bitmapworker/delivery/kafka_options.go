package delivery

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/muster-engine/muster/bitmapworker/export"
)

// KafkaOptions configure the encryption and authentication of connections to Kafka.
type KafkaOptions struct {
	TLS         bool   `json:"tls,omitempty" help:"Connect to Kafka with TLS."`
	TLSCAFile   string `json:"tls_ca_file,omitempty" name:"tls-ca-file" placeholder:"FILE" help:"The PEM certificate authorities of the brokers (default: the system's). Implies --tls."`
	TLSCertFile string `json:"tls_cert_file,omitempty" placeholder:"FILE" help:"A PEM client certificate. Implies --tls."`
	TLSKeyFile  string `json:"tls_key_file,omitempty" placeholder:"FILE" help:"The PEM key of the client certificate (default: the certificate's file)."`

	SASL        string `json:"sasl,omitempty" placeholder:"MECHANISM" help:"Authenticate by plain, scram-sha-256, scram-sha-512 or oauthbearer."`
	UserEnv     string `json:"user_env,omitempty" placeholder:"VAR" help:"The variable with the user or OAuth client id (default: KAFKA_USER)."`
	PasswordEnv string `json:"password_env,omitempty" placeholder:"VAR" help:"The variable with the password or OAuth client secret (default: KAFKA_PASSWORD)."`

	OAuthTokenURL   string            `json:"oauth_token_url,omitempty" name:"oauth-token-url" placeholder:"URL" help:"The endpoint that issues tokens for oauthbearer, by the client credentials grant."`
	OAuthScope      string            `json:"oauth_scope,omitempty" name:"oauth-scope" placeholder:"SCOPES" help:"The scopes to request, separated by spaces."`
	OAuthExtensions map[string]string `json:"oauth_extensions,omitempty" name:"oauth-extensions" placeholder:"KEY=VALUE;..." help:"SASL extensions to send with the token."`
}

const (
	recordDeliveryTimeout = 30 * time.Second
	tokenRequestTimeout   = 10 * time.Second
)

// Parse returns the client options and the topic for an address of the form kafka://broker:port,broker:port/topic.
func (o KafkaOptions) Parse(address string) (options []kgo.Opt, topic string, err error) {
	rest, isKafka := strings.CutPrefix(address, "kafka://")
	brokers, topic, _ := strings.Cut(rest, "/")
	if !isKafka || brokers == "" || topic == "" || strings.Contains(rest, "@") {
		return nil, "", errors.New("the address is not of the form kafka://broker:port/topic")
	}
	options = []kgo.Opt{
		kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.ClientID("muster"),
		// Without cancellation, a record that was sent and never acknowledged would not time out. Receivers expect duplicates.
		kgo.RecordDeliveryTimeout(recordDeliveryTimeout), kgo.AllowIdempotentProduceCancellation(),
	}
	if o.TLS || o.TLSCAFile+o.TLSCertFile+o.TLSKeyFile != "" {
		config, err := o.newTLSConfig()
		if err != nil {
			return nil, "", err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if o.SASL != "oauthbearer" && (o.OAuthTokenURL+o.OAuthScope != "" || len(o.OAuthExtensions) > 0) {
		return nil, "", errors.New(`the OAuth options require sasl to be "oauthbearer"`)
	}
	if o.SASL != "" {
		mechanism, err := o.newSASLMechanism()
		if err != nil {
			return nil, "", err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, topic, nil
}

func (o KafkaOptions) newTLSConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if o.TLSCAFile != "" {
		authorities, err := os.ReadFile(o.TLSCAFile)
		if err != nil {
			return nil, fmt.Errorf("read tls_ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("tls_ca_file %s contains no PEM certificate", o.TLSCAFile)
		}
	}
	if o.TLSCertFile == "" {
		if o.TLSKeyFile != "" {
			return nil, errors.New(`the option "tls_key_file" requires the option "tls_cert_file"`)
		}
		return config, nil
	}
	// Loading it for each handshake lets a long-running consumer pick up a rotated certificate.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(o.TLSCertFile, cmp.Or(o.TLSKeyFile, o.TLSCertFile))
		if err != nil {
			return nil, fmt.Errorf("load the client certificate %s: %w", o.TLSCertFile, err)
		}
		return &certificate, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (o KafkaOptions) newSASLMechanism() (sasl.Mechanism, error) {
	user, userErr := export.ReadSecret(cmp.Or(o.UserEnv, "KAFKA_USER"))
	password, passwordErr := export.ReadSecret(cmp.Or(o.PasswordEnv, "KAFKA_PASSWORD"))
	err := cmp.Or(userErr, passwordErr)
	switch o.SASL {
	case "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), err
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), err
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), err
	case "oauthbearer":
		if o.OAuthTokenURL == "" {
			return nil, errors.New(`sasl "oauthbearer" requires the option "oauth_token_url"`)
		}
		return o.newOAuthMechanism(user, password), err
	}
	return nil, fmt.Errorf("unknown SASL mechanism %q: use plain, scram-sha-256, scram-sha-512 or oauthbearer", o.SASL)
}

// newOAuthMechanism returns a mechanism that reuses a token across connections until it is about to expire.
func (o KafkaOptions) newOAuthMechanism(clientID, clientSecret string) sasl.Mechanism {
	config := clientcredentials.Config{ClientID: clientID, ClientSecret: clientSecret, TokenURL: o.OAuthTokenURL, Scopes: strings.Fields(o.OAuthScope)}
	tokens := config.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenRequestTimeout}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := tokens.Token()
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("get an OAuth token: %w", err)
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: o.OAuthExtensions}, nil
	})
}
