// Package installation opens, migrates and starts a Muster installation: one Postgres database and one
// ClickHouse database.
//
// [OpenPool] and [Migrate] work on any servers. [RunEmbedded] runs an installation on the child processes of
// package embedded, and publishes their addresses in an env file, which [ReadDefaultAddresses] reads.
package installation

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/sql/connpool"
)

// The environment variables that have the servers' addresses.
const (
	PostgresVariable   = "MUSTER_POSTGRES"
	ClickHouseVariable = "MUSTER_CLICKHOUSE"
)

// Addresses are the DSNs of an installation's servers.
type Addresses struct{ Postgres, ClickHouse string }

// OpenPool returns a Postgres pool for dsn, which connects on first use. An error names variable, the origin of dsn.
func OpenPool(ctx context.Context, dsn, variable string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	if !strings.Contains(dsn, "pool_max_conns") {
		config.MaxConns = max(config.MaxConns, 16) // pgx's default depends on the CPU count, but these connections mostly wait.
	}
	connpool.Configure(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	return pool, nil
}

// Migrate installs or upgrades Muster's schemas in Postgres, and then in ClickHouse.
func Migrate(ctx context.Context, store *clickhouse.Store) error {
	if err := store.PG.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return sql.Migrate(ctx, conn.Conn()) }); err != nil {
		return err
	}
	return store.Migrate(ctx)
}
