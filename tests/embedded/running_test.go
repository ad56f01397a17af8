package embedded_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5"
	sockets "github.com/shirou/gopsutil/v4/net"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestUp_RunningServers(t *testing.T) {
	t.Parallel()
	process := startUp(t, t.TempDir(), "--no-runner")
	for name, test := range map[string]func(*testing.T, *upProcess){
		"env file is private and a shell can source it":         testEnvFile,
		"servers listen on loopback only":                       testLoopbackOnly,
		"servers require passwords":                             testPasswords,
		"servers are durable and keep UTC":                      testSettings,
		"backups are written to the data directory":             testBackup,
		"second up on the directory is rejected":                testSecondUp,
		"cancelled and dropped clients do not crash ClickHouse": testLostClients,
	} {
		t.Run(name, func(t *testing.T) { test(t, process) })
	}
}

func testEnvFile(t *testing.T, process *upProcess) {
	path := embedded.GetEnvFilePath(process.directory)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	output, err := exec.Command("sh", "-c", `. "$0"; echo "$MUSTER_POSTGRES" "$MUSTER_CLICKHOUSE" "$CLICKHOUSE_HTTP"`, path).Output()
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintln(process.env["MUSTER_POSTGRES"], process.env["MUSTER_CLICKHOUSE"], process.env["CLICKHOUSE_HTTP"]), string(output))
	require.Regexp(t, `^clickhouse://muster:\w{26}@127\.0\.0\.1:\d+/muster$`, process.env["MUSTER_CLICKHOUSE"])
}

func testLoopbackOnly(t *testing.T, process *upProcess) {
	postgresPID, clickHousePID := process.readPIDs(t)
	var listening []string
	for _, pid := range []int{postgresPID, clickHousePID} {
		open, err := sockets.ConnectionsPid("tcp", int32(pid))
		require.NoError(t, err)
		for _, socket := range open {
			if socket.Status == "LISTEN" {
				listening = append(listening, socket.Laddr.IP)
			}
		}
	}
	require.Equal(t, []string{"127.0.0.1", "127.0.0.1", "127.0.0.1"}, listening)
}

func testPasswords(t *testing.T, process *upProcess) {
	withUser := func(variable string, user *url.Userinfo) string {
		address := parseURL(t, process.env[variable])
		address.User = user
		return address.String()
	}
	for _, user := range []*url.Userinfo{url.User("muster"), url.UserPassword("muster", "mistyped"), url.User("default")} {
		_, err := pgx.Connect(t.Context(), withUser("MUSTER_POSTGRES", user))
		require.ErrorContains(t, err, "password authentication failed")

		status, output := postStatement(t, withUser("CLICKHOUSE_HTTP", user), "SELECT 1")
		require.NotEqual(t, http.StatusOK, status, output)

		require.Error(t, openNativeConnection(t, withUser("MUSTER_CLICKHOUSE", user)).Exec(t.Context(), "SELECT 1"))
	}
}

func testSettings(t *testing.T, process *upProcess) {
	require.Equal(t, "on UTC UTF8", queryPostgres(t, process.env["MUSTER_POSTGRES"],
		"select concat_ws(' ', current_setting('fsync'), current_setting('timezone'), current_setting('server_encoding'))"))
	require.Equal(t, "UTC\tAtomic", queryClickHouse(t, process.env["CLICKHOUSE_HTTP"],
		"SELECT timezone(), engine FROM system.databases WHERE name = currentDatabase()"))
}

func testBackup(t *testing.T, process *upProcess) {
	queryClickHouse(t, process.env["CLICKHOUSE_HTTP"], "BACKUP DATABASE muster TO File('muster-backup')")
	require.DirExists(t, filepath.Join(process.directory, "clickhouse", "backups", "muster-backup"))
}

func testSecondUp(t *testing.T, process *upProcess) {
	output, err := testenv.NewCommand(t, nil, "up", "--dir", process.directory).CombinedOutput()

	require.Error(t, err)
	require.Contains(t, string(output), "is in use")
	require.FileExists(t, embedded.GetEnvFilePath(process.directory))
	require.Equal(t, "1", queryPostgres(t, process.env["MUSTER_POSTGRES"], "select 1"))
}

func testLostClients(t *testing.T, process *upProcess) {
	const unboundedQuery = "SELECT number FROM system.numbers"
	options, err := clickhouse.ParseDSN(process.env["MUSTER_CLICKHOUSE"])
	require.NoError(t, err)
	var socket net.Conn
	options.DialContext = func(ctx context.Context, address string) (_ net.Conn, err error) {
		socket, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		return socket, err
	}

	for round := range 30 {
		conn, err := clickhouse.Open(options)
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		rows, err := conn.Query(ctx, unboundedQuery)
		require.NoError(t, err)
		require.True(t, rows.Next())
		if dropsConnection := round%2 == 0; dropsConnection {
			// A deadline would have no effect, because the driver resets it before each read.
			require.NoError(t, socket.Close())
		} else {
			cancel()
		}
		require.Error(t, rows.Close())
		cancel()
		conn.Close()

		response, err := http.Get(process.env["CLICKHOUSE_HTTP"] + "?query=" + url.QueryEscape(unboundedQuery))
		require.NoError(t, err)
		response.Body.Close()
	}

	// A disconnect raises SIGPIPE only occasionally, so also check that the signal is ignored.
	_, pid := process.readPIDs(t)
	mask, err := exec.Command("ps", "-o", "sigignore=", "-p", strconv.Itoa(pid)).Output()
	require.NoError(t, err)
	ignored, err := strconv.ParseUint(strings.TrimSpace(string(mask)), 16, 64)
	require.NoError(t, err)
	require.NotZero(t, ignored&(1<<(syscall.SIGPIPE-1)))

	require.Equal(t, "1", queryClickHouse(t, process.env["CLICKHOUSE_HTTP"], "SELECT 1"))
}

func openNativeConnection(t *testing.T, dsn string) clickhouse.Conn {
	t.Helper()
	options, err := clickhouse.ParseDSN(dsn)
	require.NoError(t, err)
	conn, err := clickhouse.Open(options)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func parseURL(t *testing.T, address string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	return parsed
}
