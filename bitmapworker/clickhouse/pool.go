package clickhouse

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/jackc/puddle/v2"
)

// reservedSession is the connection that [Store.OnOneConnection] puts in a context.
type reservedSession struct {
	mutex sync.Mutex
	// session is nil once the connection has returned to the pool.
	session *session
}

// reservedSessionKey is the context key of the reservedSession from a pool.
type reservedSessionKey struct{ pool *puddle.Pool[*session] }

// OnOneConnection calls run with a context in which [Store.Do] uses one connection, and therefore one
// server, for one query at a time. If that connection is lost, the queries fail instead of reconnecting.
// A nested call uses the same connection.
func (s *Store) OnOneConnection(ctx context.Context, run func(context.Context) error) error {
	key := reservedSessionKey{s.pool}
	if ctx.Value(key) != nil {
		return run(ctx)
	}
	return s.withSession(ctx, func(session *session) error {
		reserved := &reservedSession{session: session}
		defer func() {
			reserved.mutex.Lock()
			defer reserved.mutex.Unlock()
			reserved.session = nil
		}()
		return run(context.WithValue(ctx, key, reserved))
	})
}

// withSession calls use with the connection reserved in ctx, or else with one from the pool.
func (s *Store) withSession(ctx context.Context, use func(*session) error) error {
	if reserved, ok := ctx.Value(reservedSessionKey{s.pool}).(*reservedSession); ok {
		reserved.mutex.Lock()
		defer reserved.mutex.Unlock()
		if reserved.session == nil {
			return fmt.Errorf("query ClickHouse after OnOneConnection has returned: %w", ch.ErrClosed)
		}
		return use(reserved.session)
	}
	conn, err := s.acquireSession(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return use(conn.Value())
}

// maxSessionAge bounds how long a connection outlives a change to the user's profile or to DNS.
const maxSessionAge = time.Hour

// acquireSession returns a pooled connection that responds to a ping. A restart of the server breaks every pooled
// connection, and each would otherwise fail one attempt of a task.
func (s *Store) acquireSession(ctx context.Context) (*puddle.Resource[*session], error) {
	for attempt := int32(0); ; attempt++ {
		conn, err := s.pool.Acquire(ctx)
		if err == nil {
			if time.Since(conn.CreationTime()) > maxSessionAge {
				err = ch.ErrClosed
			} else if err = conn.Value().client.Ping(ctx); err == nil {
				return conn, nil
			}
			conn.Destroy()
			if attempt < s.pool.Stat().MaxResources() {
				continue
			}
		}
		return nil, fmt.Errorf("%w: %w", ErrConnect, err)
	}
}
