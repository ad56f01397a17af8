package httpapi_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// waitForGathers waits until exactly count gathers have status.
func waitForGathers(c testenv.HTTPClient, status string, count int) {
	c.T.Helper()
	c.WaitUntilSQL("select count(*) = $2 from tq.process where type = 'gather' and status = $1", status, count)
}

func TestWaitForProcess_HoldsNoConnection(t *testing.T) {
	const callers = 100
	c := newFixtureWithOptions(t, server.Options{API: httpapi.Options{Connections: 2}})
	c.ExecSQL("select tq.set_queue('light', 0)")
	var calls sync.WaitGroup
	for range callers {
		calls.Go(func() { assert.Contains(t, c.Send("POST /v1/count", `{"rule": `+teaRule+`}`).Body, `"size":3`) })
	}
	waitForGathers(c, "NEW", callers)
	assert.Equal(t, http.StatusOK, c.Send("GET /v1/queues", "").Status)
	c.ExecSQL("select tq.set_queue('light', 10)")
	calls.Wait()
}

func TestTimeLimit_CancelsProcess(t *testing.T) {
	c := newFixtureWithOptions(t, server.Options{API: httpapi.Options{TimeLimit: 3 * time.Second}})
	c.ExecSQL("select tq.set_queue('light', 0)")
	problem := c.Call[httpapi.Problem](http.StatusGatewayTimeout, "POST /v1/count", `{"rule": `+teaRule+`}`)
	assert.Equal(t, "there was no answer within 3s", problem.Detail)
	waitForGathers(c, "NEW", 0)
}

func TestDisconnect_CancelsProcess(t *testing.T) {
	c := newFixture(t)
	c.ExecSQL("select tq.set_queue('light', 0)")
	ctx, disconnect := context.WithCancel(t.Context())
	var call sync.WaitGroup
	call.Go(func() {
		_, err := http.DefaultClient.Do(c.Request("POST /v1/count", strings.NewReader(`{"rule": `+teaRule+`}`)).WithContext(ctx)) //nolint:bodyclose // There is no response.
		assert.ErrorIs(t, err, context.Canceled)
	})
	waitForGathers(c, "NEW", 1)
	disconnect()
	call.Wait()
	waitForGathers(c, "CANCELLED", 1)
}

func TestDisconnect_DuringSubmitCancelsProcess(t *testing.T) {
	c := newFixture(t)
	c.ExecSQL("select tq.set_queue('light', 0)")
	// Like a commit, this trigger continues after its query is cancelled. It blocks until public.resume has a row.
	c.ExecSQL(`create table public.resume ();
		create function public.block_submit() returns trigger language plpgsql as $$
		begin
			perform pg_advisory_xact_lock(7);
			while not exists (select from public.resume) loop
				begin perform pg_sleep(0.1); exception when query_canceled then null; end;
			end loop;
			return null;
		end $$;
		create trigger block_submit after insert on tq.process for each row execute function public.block_submit()`)
	ctx, disconnect := context.WithCancel(t.Context())
	var call sync.WaitGroup
	defer call.Wait()
	defer disconnect()
	call.Go(func() {
		_, err := http.DefaultClient.Do(c.Request("POST /v1/count", strings.NewReader(`{"rule": `+teaRule+`}`)).WithContext(ctx)) //nolint:bodyclose // There is no response.
		assert.ErrorIs(t, err, context.Canceled)
	})
	c.WaitUntilSQL("not pg_try_advisory_xact_lock(7)")
	disconnect()
	call.Wait()
	c.ExecSQL("insert into public.resume default values")
	waitForGathers(c, "CANCELLED", 1)
}

func TestShutdown_FailsWaitingRequests(t *testing.T) {
	t.Parallel()
	c, stop := testenv.NewWithoutRunner(t).ServeHTTPAPI(server.Options{})
	c.CreateSource("orders", "", "(id UInt64, item String) engine MergeTree order by id")
	c.ExecSQL("select tq.set_queue('light', 0)")
	responses := make(chan testenv.Response, 1)
	go func() { responses <- c.Send("POST /v1/count", `{"rule": `+teaRule+`}`) }()
	waitForGathers(c, "NEW", 1)
	stop()
	response := <-responses
	assert.Equal(t, http.StatusServiceUnavailable, response.Status)
	assert.Equal(t, "1", response.Header.Get("Retry-After"))
}

func TestWaitForProcess_ReturnsFailureCause(t *testing.T) {
	c := newFixture(t)
	c.ExecClickHouse("alter table %s drop column item", c.Table("orders"))
	problem := c.Call[httpapi.Problem](http.StatusInternalServerError, "POST /v1/count", `{"rule": `+teaRule+`}`)
	assert.Contains(t, problem.Detail, "item")
	assert.Equal(t, "TQ002", problem.Code)
}

func TestMaxBody_UnknownContentLength(t *testing.T) {
	c := newFixture(t)
	request := c.Request("POST /v1/count", strings.NewReader(strings.Repeat(" ", httpapi.DefaultMaxBody+1)))
	request.ContentLength = -1
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusRequestEntityTooLarge, response.StatusCode)
}

func TestReadiness_MissingSchema(t *testing.T) {
	// The runner stops if it finds the schema missing. It checks when it connects and at each lease renewal, so the lease is long.
	c := newFixtureWithOptions(t, server.Options{Runner: runner.Config{Lease: time.Hour}})
	c.ExecSQL("call audience.count($1)", teaRule)
	c.Token = ""
	assert.Equal(t, "ok\n", c.Send("GET /readyz", "").Body)
	c.ExecSQL("alter table audience.schema_version rename to renamed")
	assert.Equal(t, "Postgres is not ready", c.Call[httpapi.Problem](http.StatusServiceUnavailable, "GET /readyz", "").Detail)
	assert.Equal(t, "ok\n", c.Send("GET /healthz", "").Body)
	c.ExecSQL("alter table audience.renamed rename to schema_version")
}
