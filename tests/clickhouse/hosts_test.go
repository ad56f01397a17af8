package clickhouse_test

import (
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/tests/testenv"
)

// mockHost is a loopback listener that passes each connection to a handler.
type mockHost struct {
	address         string
	connectionCount atomic.Int32
	// stop closes the listener and every connection.
	stop func()
}

func startMockHost(t *testing.T, handle func(net.Conn)) *mockHost {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var handlers sync.WaitGroup
	host := &mockHost{address: listener.Addr().String(), stop: func() {
		_ = listener.Close()
		cancel()
		handlers.Wait()
	}}
	t.Cleanup(host.stop)
	handlers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			host.connectionCount.Add(1)
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			handlers.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	return host
}

// startProxy forwards connections to the server of dsn.
func startProxy(t *testing.T, dsn string) *mockHost {
	t.Helper()
	address, err := url.Parse(dsn)
	require.NoError(t, err)
	return startMockHost(t, func(client net.Conn) {
		server, err := net.Dial("tcp", address.Host)
		if !assert.NoError(t, err) {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	})
}

// startOldServer completes the handshake as a ClickHouse of the given version.
func startOldServer(t *testing.T, major, minor int) *mockHost {
	t.Helper()
	return startMockHost(t, func(conn net.Conn) {
		var buffer proto.Buffer
		hello := proto.ServerHello{Name: "ClickHouse", Major: major, Minor: minor, Revision: int(proto.FeatureVersionPatch), Timezone: "UTC"}
		hello.EncodeAware(&buffer, hello.Revision)
		_, _ = conn.Write(buffer.Buf)
		_, _ = io.Copy(io.Discard, conn)
	})
}

func replaceHosts(t *testing.T, dsn string, hosts ...*mockHost) string {
	t.Helper()
	parsed, err := url.Parse(dsn)
	require.NoError(t, err)
	addresses := make([]string, len(hosts))
	for i, host := range hosts {
		addresses[i] = host.address
	}
	return strings.Replace(dsn, parsed.Host, strings.Join(addresses, ","), 1)
}

func TestHosts_Failover(t *testing.T) {
	t.Parallel()
	dsn := testenv.WithSettings(t, testenv.NewClickHouse(t), "dial_timeout=3s")
	down := startMockHost(t, func(net.Conn) {})
	unresponsive := startMockHost(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	first, second := startProxy(t, dsn), startProxy(t, dsn)
	store := openStore(t, replaceHosts(t, dsn, down, unresponsive, startOldServer(t, 24, 8), first, second))

	assert.Equal(t, "up", queryValue(t, store, "select 'up'"))
	assert.EqualValues(t, 1, unresponsive.connectionCount.Load(), "later connections start with the host that answered")
	assert.Zero(t, second.connectionCount.Load())

	first.stop()
	assert.Equal(t, "up", queryValue(t, store, "select 'up'"))
	assert.Positive(t, second.connectionCount.Load())
}

func TestHosts_AllDown(t *testing.T) {
	t.Parallel()
	dsn := testenv.NewClickHouse(t)
	down, up := startMockHost(t, func(net.Conn) {}), startProxy(t, dsn)
	store := openStore(t, replaceHosts(t, dsn, down, up))
	notes, err := store.CheckSettings(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{down.address + " is unreachable"}, notes)

	up.stop()
	_, err = store.CheckSettings(t.Context())
	for _, err := range []error{err, store.Exec(t.Context(), "select 1", nil), store.CH.Exec(t.Context(), "select 1")} {
		require.ErrorIs(t, err, clickhouse.ErrConnect)
		assert.ErrorContains(t, err, down.address)
		assert.ErrorContains(t, err, up.address)
		assert.False(t, clickhouse.IsMisconfigured(err))
	}
}

func TestHosts_OldVersionIsRejected(t *testing.T) {
	t.Parallel()
	store := openStore(t, "clickhouse://"+startOldServer(t, 25, 2).address)
	_, err := store.CheckSettings(t.Context())
	for _, err := range []error{err, store.Ping(t.Context()), store.CH.Ping(t.Context())} {
		require.ErrorIs(t, err, clickhouse.ErrUnsupportedVersion)
		assert.ErrorContains(t, err, "25.2: upgrade to 25.3 or later")
	}
}

func TestOnOneConnection_DoesNotFailOver(t *testing.T) {
	t.Parallel()
	dsn := testenv.NewClickHouse(t)
	first, second := startProxy(t, dsn), startProxy(t, dsn)
	store := openStore(t, replaceHosts(t, dsn, first, second))
	err := store.OnOneConnection(t.Context(), func(ctx context.Context) error {
		require.NoError(t, store.Exec(ctx, "create temporary table of_this_connection as select 'row' as value", nil))
		require.NoError(t, store.OnOneConnection(ctx, func(ctx context.Context) error {
			_, err := store.SelectStrings(ctx, "select value from of_this_connection", nil)
			return err
		}))
		first.stop()
		_, err := store.SelectStrings(ctx, "select 'row'", nil)
		return err
	})
	require.ErrorContains(t, err, "lost the connection to ClickHouse")
	assert.Zero(t, second.connectionCount.Load())
	require.NoError(t, store.Ping(t.Context()))
}
