// Package connpool configures pgx pools for Muster's SQL. A configured pool:
//
//   - runs its transactions at read committed, whatever default_transaction_isolation is;
//   - detects a connection pooler such as PgBouncer, and then keeps no state on the server between transactions;
//   - replaces connections that were opened while Postgres was read-only.
//
// On a direct connection this costs one query at connect time.
package connpool

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// connectionState is stored under stateKey in the CustomData of each connection.
type connectionState struct {
	isBehindPooler bool
	connectedAt    time.Time
}

const stateKey = "muster/connpool"

func getState(conn *pgx.Conn) connectionState {
	state, _ := conn.PgConn().CustomData()[stateKey].(connectionState)
	return state
}

// Configure adds this package's hooks to config, and keeps those that config already has.
//
// Any default_query_exec_mode other than cache_statement is replaced by cache_describe. That mode also
// prepares no named statement, but it knows the parameter types, which encoding a struct as JSON requires.
func Configure(config *pgxpool.Config) {
	original := config.Copy()
	var isStateless atomic.Bool
	isStateless.Store(config.ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeCacheStatement)

	config.BeforeConnect = func(ctx context.Context, connConfig *pgx.ConnConfig) error {
		if isStateless.Load() {
			connConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
			connConfig.DescriptionCacheCapacity = cmp.Or(connConfig.DescriptionCacheCapacity, 512)
			connConfig.BuildFrontend = newReadCommittedFrontend
		}
		if original.BeforeConnect == nil {
			return nil
		}
		return original.BeforeConnect(ctx, connConfig)
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if original.AfterConnect != nil {
			if err := original.AfterConnect(ctx, conn); err != nil {
				return err
			}
		}
		err := initializeConnection(ctx, conn)
		if getState(conn).isBehindPooler {
			isStateless.Store(true)
		}
		return err
	}
	config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
		switch {
		case needsReplacement(conn):
			return false, nil
		case original.PrepareConn != nil:
			return original.PrepareConn(ctx, conn)
		case original.BeforeAcquire != nil: //nolint:staticcheck // A caller's pool may use the deprecated hook.
			return original.BeforeAcquire(ctx, conn), nil //nolint:staticcheck // As above.
		}
		return true, nil
	}
	config.ConnConfig.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) (keepOpen bool) {
		handler := original.ConnConfig.OnPgError
		return (handler == nil || handler(conn, err)) && err.Code != codeReadOnly
	}
}

// initializeConnection sets the default isolation level of a direct connection. A pooler is recognized by the
// process id that it reports at login, which is not the backend's. There the setting would reach other clients.
func initializeConnection(ctx context.Context, conn *pgx.Conn) error {
	if _, isInitialized := conn.PgConn().CustomData()[stateKey]; isInitialized {
		return nil
	}
	tag, err := conn.Exec(ctx, fmt.Sprintf(
		"select pg_catalog.set_config('default_transaction_isolation', 'read committed', false) where pg_catalog.pg_backend_pid() = %d",
		conn.PgConn().PID()))
	if err != nil {
		return fmt.Errorf("set default_transaction_isolation: %w", err)
	}
	conn.PgConn().CustomData()[stateKey] = connectionState{isBehindPooler: tag.RowsAffected() == 0, connectedAt: time.Now()}
	return nil
}

// needsReplacement reports whether conn was opened before the pooler was detected, or may be read-only although Postgres no longer is.
func needsReplacement(conn *pgx.Conn) bool {
	state := getState(conn)
	if state.isBehindPooler {
		return conn.Config().DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	}
	return reportsReadOnly(conn.PgConn()) && time.Since(state.connectedAt) > readOnlyLifetime
}

// Connect opens a configured connection with the settings and hooks of pool. It does not count towards the pool's size.
func Connect(ctx context.Context, pool *pgxpool.Pool) (*pgx.Conn, error) {
	return connect(ctx, pool.Config())
}

// Listen opens a connection that listens on channel, through listenPool or, if that is nil, through pool.
// If pool leads to a pooler, the connection does not listen, because notifications would reach other clients.
// applicationName, unless it is empty, names the connection in pg_stat_activity.
func Listen(ctx context.Context, pool, listenPool *pgxpool.Pool, channel, applicationName string) (conn *pgx.Conn, isListening bool, err error) {
	config := cmp.Or(listenPool, pool).Config()
	if applicationName != "" {
		config.ConnConfig.RuntimeParams["application_name"] = applicationName
	}
	if conn, err = connect(ctx, config); err != nil {
		return nil, false, err
	}
	if listenPool == nil && getState(conn).isBehindPooler {
		return conn, false, nil
	}
	if _, err := conn.Exec(ctx, "listen "+pgx.Identifier{channel}.Sanitize()); err != nil {
		_ = conn.Close(ctx) // The error of LISTEN is the one to report.
		return nil, false, err
	}
	return conn, true, nil
}

func connect(ctx context.Context, config *pgxpool.Config) (*pgx.Conn, error) {
	config.MinConns, config.MinIdleConns = 0, 0
	Configure(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}
