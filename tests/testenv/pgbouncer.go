package testenv

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// StartPgBouncer runs PgBouncer in transaction mode in front of the database of dsn until the test ends, and returns
// its URL. It assigns server connections round-robin, so consecutive transactions of a client use different ones.
func StartPgBouncer(t testing.TB, dsn string) string {
	t.Helper()
	server, err := pgx.ParseConfig(dsn)
	require.NoError(t, err)
	address, err := FindFreeAddress()
	require.NoError(t, err)
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)

	config := fmt.Sprintf(`[databases]
%s = host=%s port=%d user=%s password='%s'
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`, server.Database, server.Host, server.Port, server.User, cmp.Or(server.Password, "none"), host, port)
	if os.Geteuid() == 0 {
		config += "user = nobody\n"
	}
	configPath := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(configPath, []byte(config), 0o600))
	process := exec.Command("pgbouncer", configPath)
	require.NoError(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })

	pooledDSN := fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", server.User, address, server.Database)
	WaitUntil(t, func(c *assert.CollectT) {
		assert.NoError(c, withConnection(pooledDSN, func(ctx context.Context, conn *pgx.Conn) error { return conn.Ping(ctx) }))
	})
	return pooledDSN
}
