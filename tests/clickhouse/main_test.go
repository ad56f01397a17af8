// Package clickhouse_test tests the connections to ClickHouse: hosts, settings, errors and parameters.
package clickhouse_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// openStore returns a Store without Postgres.
func openStore(t *testing.T, dsn string) *clickhouse.Store {
	t.Helper()
	store, err := clickhouse.Open(t.Context(), nil, dsn, clickhouse.Options{})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

// queryValue returns the single String that query selects, which both drivers must agree on.
func queryValue(t *testing.T, store *clickhouse.Store, query string) string {
	t.Helper()
	lines, err := store.SelectStrings(t.Context(), query, nil)
	require.NoError(t, err, query)
	var value string
	require.NoError(t, store.CH.QueryRow(t.Context(), query).Scan(&value), query)
	require.Equal(t, []string{value}, lines, query)
	return value
}

// newServer prepares a server of the test's own. Each of usersXML is merged into its users.xml.
func newServer(t *testing.T, usersXML ...string) *embedded.ClickHouse {
	t.Helper()
	directory := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(directory, "users.d"), 0o700))
	for i, elements := range usersXML {
		path := filepath.Join(directory, "users.d", strconv.Itoa(i)+".xml")
		require.NoError(t, os.WriteFile(path, []byte("<clickhouse>"+elements+"</clickhouse>"), 0o600))
	}
	server, err := embedded.NewClickHouse(directory)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}
