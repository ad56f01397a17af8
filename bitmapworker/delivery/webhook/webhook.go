// Package webhook posts the changes of an audience to an HTTP endpoint, in
// batches that are signed as the Standard Webhooks specification says.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/export"
)

// Options configure the requests to an endpoint.
type Options struct {
	SecretEnv      string `json:"secret_env,omitempty" placeholder:"VAR" help:"The variable with the key that signs requests (default: MUSTER_WEBHOOK_SECRET)."`
	TokenEnv       string `json:"token_env,omitempty" placeholder:"VAR" help:"The variable with a bearer token to send."`
	Batch          int    `json:"batch,omitempty" placeholder:"N" help:"The most ids in a request (default: 1000)."`
	RequestTimeout int    `json:"request_timeout,omitempty" placeholder:"SECONDS" help:"How long the endpoint may take to answer (default: 30)."`
}

// Header identifies a delivery. It is part of every batch, manifest and Kafka message.
type Header struct {
	// Key is an idempotency key: it repeats only when identical content is sent again.
	Key      string `json:"key"`
	Audience string `json:"audience"`
	Version  int    `json:"version"`
	// Delivery is a sequence number that increases with each delivery.
	Delivery int64 `json:"delivery"`
	// Full is true if the entered clients are the whole audience.
	Full bool `json:"full"`
	// Size is the number of members after the delivery is applied.
	Size int64 `json:"size"`
}

// Batch is the body of a request.
type Batch struct {
	Header

	// Batch counts from 1 within the delivery.
	Batch   int      `json:"batch"`
	Last    bool     `json:"last"`
	Entered []string `json:"entered"`
	Exited  []string `json:"exited"`
}

// Endpoint is a webhook URL with its credentials and connections. It is safe for concurrent use.
type Endpoint struct {
	address, token string
	batchSize      int
	signer         *standardwebhooks.Webhook
	timeout        time.Duration
	// transport is used without an http.Client, which would follow redirects and quote URLs, secrets included, in its errors.
	transport *http.Transport
}

// Open returns an endpoint, which connects on first use.
func (o Options) Open(address string) (*Endpoint, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the endpoint is not of the form https://host/path")
	}
	if o.Batch < 0 || o.Batch > 100_000 {
		return nil, errors.New("a batch holds from 1 to 100000 ids")
	}
	if o.RequestTimeout < 0 || o.RequestTimeout > 300 {
		return nil, fmt.Errorf("request_timeout must be from 1 to 300 seconds, not %d", o.RequestTimeout)
	}
	variable := cmp.Or(o.SecretEnv, "MUSTER_WEBHOOK_SECRET")
	secret, err := export.ReadSecret(variable)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	e := &Endpoint{
		address: address, batchSize: cmp.Or(o.Batch, 1000), timeout: time.Duration(cmp.Or(o.RequestTimeout, 30)) * time.Second, transport: transport,
	}
	if e.signer, err = newSigner(secret); err != nil {
		return nil, fmt.Errorf("%s must have base64 after whsec_", variable)
	}
	if o.TokenEnv != "" {
		e.token, err = export.ReadSecret(o.TokenEnv)
	}
	return e, err
}

// newSigner decodes secret as the standard verifiers do: it is base64, with or without the prefix whsec_.
// Any other text is itself the key, as in their raw mode.
func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil && !strings.HasPrefix(secret, "whsec_") {
		return standardwebhooks.NewWebhookRaw([]byte(secret))
	}
	return signer, err
}

// Close closes the idle connections.
func (e *Endpoint) Close() { e.transport.CloseIdleConnections() }

// Error is a request that failed.
type Error struct {
	error

	// Status is 0 if there was no response.
	Status int
	// RetryAfter is the delay in the Retry-After header, or 0.
	RetryAfter time.Duration
}

func (e *Error) Unwrap() error { return e.error }

// IsGone reports whether err is a 410, by which an endpoint asks to be disabled.
func IsGone(err error) bool {
	requestErr, ok := errors.AsType[*Error](err)
	return ok && requestErr.Status == http.StatusGone
}

func isDialError(err error) bool {
	requestErr, ok := errors.AsType[*net.OpError](err)
	return ok && requestErr.Op == "dial"
}

// postBatch sends the current batch. It retries up to 3 times if the response has a Retry-After of at most 5 seconds.
func (s *Sender) postBatch(ctx context.Context) error {
	const maxInlineRetries, maxInlineDelay = 3, 5 * time.Second
	batch := s.batch
	batch.Key += "-" + strconv.Itoa(batch.Batch)
	body, err := json.Marshal(batch)
	if err != nil {
		return err
	}
	for retryCount := 0; ; retryCount++ {
		err := s.endpoint.postOnce(ctx, batch.Key, body)
		s.MayHaveArrived = s.MayHaveArrived || !isDialError(err)
		requestErr, ok := errors.AsType[*Error](err)
		if !ok || IsGone(err) || requestErr.RetryAfter <= 0 || requestErr.RetryAfter > maxInlineDelay || retryCount == maxInlineRetries {
			return err
		}
		select {
		case <-time.After(requestErr.RetryAfter):
		case <-ctx.Done():
			return err
		}
	}
}

func (e *Endpoint) postOnce(ctx context.Context, key string, body []byte) error {
	now := time.Now()
	signature, err := e.signer.Sign(key, now, body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, fmt.Errorf("no response within the request_timeout of %s", e.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, key)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	if e.token != "" {
		request.Header.Set("Authorization", "Bearer "+e.token)
	} else if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return &Error{error: fmt.Errorf("post to %s: %w", request.URL.Host, err)}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // so that the connection is reused
	if response.StatusCode/100 == 2 {
		return nil
	}
	return &Error{
		fmt.Errorf("%s answered %d %s", request.URL.Host, response.StatusCode, http.StatusText(response.StatusCode)),
		response.StatusCode, parseRetryAfter(response.Header.Get("Retry-After")),
	}
}

// parseRetryAfter parses a Retry-After header, in seconds or as an HTTP date, and clamps it to between 0 and 24 hours.
func parseRetryAfter(text string) (delay time.Duration) {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		delay = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		delay = time.Until(date)
	}
	return min(max(delay, 0), 24*time.Hour)
}

// Sender splits one delivery into batches.
type Sender struct {
	// Sent counts the acknowledged batches. The first sentCount, as passed to NewSender, are skipped.
	Sent int
	// MayHaveArrived is false only while every request has failed to dial. An endpoint may apply a batch and then return any error.
	MayHaveArrived bool

	endpoint *Endpoint
	batch    Batch
}

// NewSender begins a delivery, or resumes one of which some batches were sent.
func (e *Endpoint) NewSender(header Header, sentCount int) *Sender {
	return &Sender{sentCount, sentCount > 0, e, Batch{Header: header, Batch: 1, Entered: []string{}, Exited: []string{}}}
}

// Add adds a client who entered or exited.
func (s *Sender) Add(ctx context.Context, id []byte, entered bool) error {
	if len(s.batch.Entered)+len(s.batch.Exited) == s.endpoint.batchSize {
		if err := s.flushBatch(ctx); err != nil {
			return err
		}
	}
	text, err := client.ConvertID(id)
	if entered {
		s.batch.Entered = append(s.batch.Entered, text)
	} else {
		s.batch.Exited = append(s.batch.Exited, text)
	}
	return err
}

// Finish sends the last batch, even if that is empty.
func (s *Sender) Finish(ctx context.Context) error {
	s.batch.Last = true
	return s.flushBatch(ctx)
}

func (s *Sender) flushBatch(ctx context.Context) error {
	if s.batch.Batch > s.Sent {
		if err := s.postBatch(ctx); err != nil {
			return err
		}
		s.Sent++
	}
	s.batch.Batch++
	s.batch.Entered, s.batch.Exited = s.batch.Entered[:0], s.batch.Exited[:0]
	return nil
}
