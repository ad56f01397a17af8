package testenv

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
)

// NewClickHouse returns the native URL of a new, empty database, which is dropped when the test ends.
// The URL has the settings of MUSTER_TEST_CLICKHOUSE_SETTINGS, a query string such as compatibility=25.3.
func NewClickHouse(t testing.TB) string {
	t.Helper()
	server, name := getClickHouseServer(t), newDatabaseName()
	require.NoError(t, server.conn.Exec(t.Context(), "CREATE DATABASE "+name+" ENGINE = Atomic"))
	t.Cleanup(func() {
		require.NoError(t, server.conn.Exec(context.Background(), "DROP DATABASE IF EXISTS "+name))
	})
	return withDatabase(server.nativeURL, name)
}

// WithSettings returns dsn with more parameters, given as a query string. They replace those of the same name.
func WithSettings(t testing.TB, dsn, settings string) string {
	t.Helper()
	address, query, _ := strings.Cut(dsn, "?")
	parameters, err := url.ParseQuery(query)
	require.NoError(t, err)
	added, err := url.ParseQuery(settings)
	require.NoError(t, err)
	maps.Copy(parameters, added)
	return address + "?" + parameters.Encode()
}

// GetClickHouseHTTP returns the URL of the same server's HTTP interface, with the
// user and password and no database.
func GetClickHouseHTTP(t testing.TB) string {
	t.Helper()
	return getClickHouseServer(t).httpURL
}

type clickHouseAdmin struct {
	nativeURL *url.URL
	httpURL   string
	conn      clickhousego.Conn
}

var getClickHouseServer = startOnce(func() (*clickHouseAdmin, error) {
	native, http, err := startClickHouse(context.Background())
	if err != nil {
		return nil, err
	}
	options, err := clickhousego.ParseDSN(native)
	if err != nil {
		return nil, err
	}
	server := &clickHouseAdmin{httpURL: http}
	if server.nativeURL, err = url.Parse(native); err != nil {
		return nil, err
	}
	server.nativeURL.RawQuery = strings.Trim(server.nativeURL.RawQuery+"&"+os.Getenv("MUSTER_TEST_CLICKHOUSE_SETTINGS"), "&")
	if server.conn, err = clickhousego.Open(options); err != nil {
		return nil, err
	}
	atExit(server.conn.Close)
	return server, nil
})

func startClickHouse(ctx context.Context) (native, http string, err error) {
	native, http = os.Getenv("MUSTER_TEST_CLICKHOUSE"), os.Getenv("MUSTER_TEST_CLICKHOUSE_HTTP")
	switch {
	case native != "" && http != "":
		return native, http, nil
	case native != "" || http != "":
		return "", "", errors.New("set both MUSTER_TEST_CLICKHOUSE and MUSTER_TEST_CLICKHOUSE_HTTP, or neither")
	case isDockerAvailable():
		return startClickHouseContainer(ctx)
	}
	server, err := embedded.NewClickHouse(filepath.Join(tempDirectory, "clickhouse"))
	if err != nil {
		return "", "", err
	}
	atExit(func() error { server.Stop(); return nil })
	return server.DSN("default"), server.HTTP(), server.Start(ctx)
}
