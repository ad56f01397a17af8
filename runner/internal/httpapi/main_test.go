// Package httpapi_test tests the HTTP API through requests to a running server.
package httpapi_test

import (
	"cmp"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newFixture returns a client of an installation with four clients and their orders.
func newFixture(t *testing.T) testenv.HTTPClient { return newFixtureWithOptions(t, server.Options{}) }

func newFixtureWithOptions(t *testing.T, options server.Options) testenv.HTTPClient {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	// At some times of day, these would put tasks among those that the tests count.
	r.ExecSQL("select tq.unschedule(name) from tq.schedule")
	options.API.TimeLimit = cmp.Or(options.API.TimeLimit, 5*time.Minute)
	c, _ := r.ServeHTTPAPI(options)
	c.CreateSource("orders", "at", "(id UInt64, at DateTime('UTC'), item String, amount Decimal(18, 2), code UInt64) engine MergeTree order by id")
	c.Insert("orders", `
		(1, '2025-01-01 10:00:00', 'tea', 10.10, 9007199254740992), (1, '2025-01-02 10:00:00', 'cake', 20, 0),
		(2, '2025-01-01 10:00:00', 'tea', 5, 9007199254740993),
		(3, '2025-02-01 10:00:00', 'cake', 7, 9007199254740993),
		(4, '2025-03-01 10:00:00', 'tea', 100, 0)`)
	return c
}

const teaRule = `{"source": "orders", "where": {"item": "tea"}}`

// startServer serves api with no runner until the test ends, and returns a client that has no token.
func startServer(installation *testenv.Installation, api *httpapi.Server) testenv.HTTPClient {
	t := installation.T
	t.Cleanup(api.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, api.Serve(t.Context(), listener)) })
	t.Cleanup(serving.Wait)
	return testenv.HTTPClient{Installation: installation, URL: "http://" + listener.Addr().String()}
}
