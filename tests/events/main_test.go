package events_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const route = "POST /v1/sources/clicks/events"

// A fixture sends events to the source "clicks", whose client column is "id" and whose time column is "at".
type fixture struct{ testenv.HTTPClient }

// newFixture returns a fixture whose source does not exist yet.
func newFixture(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	return startServer(testenv.NewWithoutRunner(t), events.Options{})
}

func startServer(r *testenv.Installation, options events.Options) fixture {
	options.WriteTimeout = cmp.Or(options.WriteTimeout, 5*time.Minute) // The default could run out on a busy machine.
	client, _ := r.ServeHTTPAPI(server.Options{Events: options, API: server.APIOptions{TimeLimit: 5 * time.Minute}})
	return fixture{client}
}

func (f fixture) createSource(columns ...string) fixture {
	f.T.Helper()
	_, err := events.Create(f.T.Context(), f.Store, "clicks", "id", "at", columns)
	require.NoError(f.T, err)
	return f
}

func (f fixture) load(mode fileload.Mode, content string) error {
	path := filepath.Join(f.T.TempDir(), "clicks.csv")
	require.NoError(f.T, os.WriteFile(path, []byte(content), 0o600))
	_, err := fileload.Load(f.T.Context(), f.Store, fileload.Request{Source: "clicks", Path: path, Mode: mode, Hints: tabular.Hints{Client: "id", Time: "at"}})
	return err
}

func (f fixture) postEvents(lines ...string) events.Result {
	f.T.Helper()
	return f.Call[events.Result](http.StatusOK, route, strings.Join(lines, "\n"))
}

// readRows returns some expressions of every row, with a tab between them.
func (f fixture) readRows(expressions string) []string {
	f.T.Helper()
	return f.queryClickHouse("select formatRowNoNewline('TSVRaw', " + expressions + ") as line from $clicks order by line")
}

func (f fixture) queryClickHouse(query string) []string {
	f.T.Helper()
	lines, err := f.SelectStrings(f.T.Context(), strings.ReplaceAll(query, "$clicks", f.Table("source_clicks")), nil)
	require.NoError(f.T, err)
	return lines
}

// requireExactlyOnce checks that the table has the events numbered below n, and no other row.
func (f fixture) requireExactlyOnce(n int) {
	f.T.Helper()
	require.Equal(f.T, []string{fmt.Sprintf("%d rows, %[1]d ids", n)},
		f.queryClickHouse("select format('{} rows, {} ids', count(), uniqExact(event_id)) from $clicks"))
}

func (f fixture) listRejected() (kept []events.RejectedEvent) {
	f.T.Helper()
	require.NoError(f.T, events.ListRejected(f.T.Context(), f.Store, "clicks", 1000, func(e events.RejectedEvent) error {
		kept = append(kept, e)
		return nil
	}))
	return kept
}

// formatEvents returns the events with ids in [from, to), spread over three months.
func formatEvents(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, `{"id":%d,"at":"2025-0%d-01","event_id":"e%d"}`+"\n", n%1000, 1+n%3, n)
	}
	return text.String()
}

func newResult(stored, duplicates int) events.Result {
	return events.Result{Stored: stored, Duplicates: duplicates, Rejected: []events.Rejection{}}
}
