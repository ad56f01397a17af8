package testenv

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
)

// HTTPClient calls a runner's HTTP server.
type HTTPClient struct {
	*Installation

	// URL has no final slash.
	URL string
	// Token is sent unless it is empty.
	Token string
}

// ServeHTTPAPI starts a runner that serves HTTP, and returns a client whose token has every scope.
func (env *Installation) ServeHTTPAPI(options server.Options) (_ HTTPClient, stop func()) {
	env.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(env.T, err)
	options.Listener = listener
	client := HTTPClient{Installation: env, URL: "http://" + listener.Addr().String()}
	stop = env.StartRunner(options)
	client.Send("GET /healthz", "") // returns after the runner's startup checks, so the test may then corrupt the databases
	return client.WithScopes("read", "write", "ingest"), stop
}

// WithScopes returns a client with a new token.
func (c HTTPClient) WithScopes(scopes ...string) HTTPClient {
	c.T.Helper()
	c.Token = c.QueryValue[string]("select audience.create_token($1, $2)", rand.Text(), scopes)
	return c
}

// Request returns a request, such as "GET /v1/sources", that carries the token and ends with the test.
func (c HTTPClient) Request(route string, body io.Reader) *http.Request {
	c.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, body)
	require.NoError(c.T, err)
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return request
}

// Response is an HTTP response whose body has been read.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Send makes a request, such as "POST /v1/count", and reads the response.
func (c HTTPClient) Send(route, body string) Response {
	c.T.Helper()
	response, err := http.DefaultClient.Do(c.Request(route, strings.NewReader(body)))
	require.NoError(c.T, err, route)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.T, err, route)
	return Response{response.StatusCode, response.Header, string(text)}
}

// Call makes a request that must get the given status, and decodes the response.
func (c HTTPClient) Call[T any](status int, route, body string) (value T) {
	c.T.Helper()
	response := c.Send(route, body)
	require.Equal(c.T, status, response.Status, "%s: %s", route, response.Body)
	if response.Body != "" {
		require.NoError(c.T, json.Unmarshal([]byte(response.Body), &value), response.Body)
	}
	return value
}
