package tq_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
)

// connectThroughStallingProxy returns a fixture that connects through a loopback proxy. The proxy forwards the first
// statement that contains trigger without its final Sync message. After that it forwards nothing, and keeps the connections open.
func (f fixture) connectThroughStallingProxy(trigger string) fixture {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f, err)
	ctx := f.Context()
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	config := f.pool.Config()
	address := net.JoinHostPort(config.ConnConfig.Host, strconv.Itoa(int(config.ConnConfig.Port)))
	var isStalled atomic.Bool
	forward := func(client net.Conn) {
		context.AfterFunc(ctx, func() { _ = client.Close() })
		server, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		go func() { _, _ = io.Copy(client, server) }()
		buffer := make([]byte, 1<<16)
		for n, err := client.Read(buffer); err == nil && !isStalled.Load(); n, err = client.Read(buffer) {
			sent := buffer[:n]
			// A statement is described before it is run. The first Execute message of a transaction sets its isolation level.
			if bytes.Contains(sent, []byte(trigger)) && bytes.Count(sent, []byte("E\x00\x00\x00\x09")) > 1 {
				isStalled.Store(true)
				sent = bytes.TrimSuffix(sent, []byte("S\x00\x00\x00\x04"))
			}
			_, _ = server.Write(sent)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client)
		}
	}()

	config.ConnConfig.Host, config.ConnConfig.Port = "127.0.0.1", uint16(listener.Addr().(*net.TCPAddr).Port)
	config.ConnConfig.TLSConfig, config.ConnConfig.Fallbacks = nil, nil
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // which sends each statement's text as it runs it
	pool, err := pgxpool.NewWithConfig(f.Context(), config)
	require.NoError(f, err)
	f.Cleanup(pool.Close)
	return fixture{f.T, pool, pool}
}

func (f fixture) connectAsWorker() fixture {
	name, _ := f.newMemberOf("worker")
	password := rand.Text()
	f.exec(fmt.Sprintf("alter role %s login password '%s'", name, password))
	address, err := url.Parse(f.pool.Config().ConnString())
	require.NoError(f, err)
	address.User = url.UserPassword(name, password)
	return connect(f.T, address.String())
}

func TestStalledSession_HoldingLockIsTerminated(t *testing.T) {
	for _, c := range []struct {
		name, trigger string
		route         func(fixture) fixture
	}{
		{"in a batch", "tq.heartbeat", func(f fixture) fixture { return f }},
		{"in one statement", "tq.exchange", func(f fixture) fixture { return f }},
		{"with the worker role", "tq.heartbeat", fixture.connectAsWorker},
		{"behind PgBouncer", "tq.heartbeat", fixture.connectThroughPgBouncer},
	} {
		t.Run(c.name, func(t *testing.T) {
			direct := newFixture(t)
			f := c.route(direct)
			stalling := f.connectThroughStallingProxy(c.trigger)
			stalling.startRunner(runner.Config{SkipChores: true, DrainTimeout: 1}, noopHandler)
			direct.waitUntil(`select exists (select from pg_locks join pg_stat_activity a using (pid)
				where a.datname = current_database() and relation = 'tq.engine_lock'::regclass and granted and wait_event = 'ClientRead'
					and state_change < now() - interval '100 ms')`)

			id := direct.submit(newTask("a"))
			f.startRunner(runner.Config{Lease: 3 * time.Second, PollInterval: 20 * time.Millisecond}, noopHandler)
			require.NoError(t, direct.waitForProcess(id))
		})
	}
}

func TestStalledSession_IdleTransactionIsNotTerminated(t *testing.T) {
	f := newFixture(t)
	id := f.submit(newTask("a"))
	tx, commit := f.beginTransaction()
	tx.cancel(id)
	f.waitUntil("select exists (select from pg_stat_activity where datname = current_database() and state = 'idle in transaction')")
	require.Zero(t, queryValue[int](f, "select tq.terminate_stalled_sessions('0')"))
	commit()
}
