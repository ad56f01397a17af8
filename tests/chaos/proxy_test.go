package chaos_test

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// proxy is a loopback TCP proxy between the runners and one of the test's servers.
type proxy struct {
	// dsn is the server's, with the proxy's address.
	dsn string
	// rejectedCount is the number of connections that were rejected during disconnectDuring.
	rejectedCount atomic.Int64

	mu             sync.Mutex
	clients        map[net.Conn]bool
	isDisconnected bool
}

func newProxy(t *testing.T, dsn string) *proxy {
	t.Helper()
	address, err := url.Parse(dsn)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	server := address.Host
	address.Host = listener.Addr().String()
	p := &proxy{dsn: address.String(), clients: map[net.Conn]bool{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.forward(client, server)
		}
	}()
	return p
}

func (p *proxy) forward(client net.Conn, address string) {
	defer client.Close()
	p.mu.Lock()
	isDisconnected := p.isDisconnected
	p.clients[client] = true
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.clients, client)
	}()
	if isDisconnected {
		p.rejectedCount.Add(1)
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // however it ends, the other side is closed
	}()
	_, _ = io.Copy(client, server)
}

// disconnectDuring closes every connection, and rejects new ones while action runs.
func (p *proxy) disconnectDuring(action func()) {
	p.mu.Lock()
	p.isDisconnected = true
	for client := range p.clients {
		_ = client.Close()
	}
	p.mu.Unlock()
	action()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isDisconnected = false
}

func (p *proxy) countConnections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.clients)
}
