package embedded_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
)

func TestPostgres_RestartsOnSamePort(t *testing.T) {
	t.Parallel()
	server, err := embedded.NewPostgres(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	dsn := server.DSN()
	require.NoError(t, server.Start(t.Context()))
	queryPostgres(t, dsn, "create table kept as select 7 as n")

	for _, stop := range []func(){server.Kill, server.Stop} {
		stop()
		require.NoError(t, server.Start(t.Context()))
		require.Equal(t, "7", queryPostgres(t, dsn, "select n from kept"))
	}
}

func TestStart_AssignsDistinctPorts(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	// Simulate both servers having chosen the same port at their first start.
	first, err := embedded.NewPostgres(filepath.Join(directory, "postgres"))
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(filepath.Join(directory, "clickhouse"), os.DirFS(filepath.Join(directory, "postgres"))))

	pair, err := embedded.Start(t.Context(), directory)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pair.Stop()) })
	require.NotEqual(t, parseURL(t, first.DSN()).Host, parseURL(t, pair.ClickHouse.DSN("default")).Host)
}

func TestClickHouse_ClusterSurvivesRestart(t *testing.T) {
	t.Parallel()
	servers := make([]*embedded.ClickHouse, 2)
	var shards strings.Builder
	for i := range servers {
		server, err := embedded.NewClickHouse(t.TempDir())
		require.NoError(t, err)
		t.Cleanup(server.Stop)
		address := parseURL(t, server.DSN("default"))
		password, _ := address.User.Password()
		fmt.Fprintf(&shards, "<shard><replica><host>%s</host><port>%s</port><user>muster</user><password>%s</password></replica></shard>",
			address.Hostname(), address.Port(), password)
		servers[i] = server
	}
	for i, server := range servers {
		server.Config = "<remote_servers><pair>" + shards.String() + "</pair></remote_servers>"
		require.NoError(t, server.Start(t.Context()))
		queryClickHouse(t, server.HTTP(), fmt.Sprintf("CREATE TABLE part ORDER BY n AS SELECT %d AS n", i+1))
	}
	queryClickHouse(t, servers[0].HTTP(), "CREATE TABLE whole AS part ENGINE = Distributed(pair, default, part)")

	servers[0].Stop()
	servers[1].Kill()
	for _, server := range servers {
		require.NoError(t, server.Start(t.Context()))
	}

	require.Equal(t, "3", queryClickHouse(t, servers[0].HTTP(), "SELECT sum(n) FROM whole"))
}
