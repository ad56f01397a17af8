package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/internal/installation"
	"github.com/muster-engine/muster/sql"
)

// Servers opens Postgres and ClickHouse. Their addresses come from the flags or their variables or, if neither is set, from
// the env file in the default directory of `muster up`. The two origins are never combined, since that would pair unrelated
// servers.
type Servers struct {
	Postgres   string `env:"MUSTER_POSTGRES" placeholder:"URL" help:"Postgres to use; by default that of 'muster up'."`
	ClickHouse string `name:"clickhouse" env:"MUSTER_CLICKHOUSE" placeholder:"URL" help:"ClickHouse to use; by default that of 'muster up'."`

	PoolSize int `name:"clickhouse-pool" env:"MUSTER_CLICKHOUSE_POOL" default:"8" placeholder:"N" help:"The maximum number of concurrent ClickHouse queries of a runner (default: ${default})."`

	pool  *pgxpool.Pool
	store *clickhouse.Store
	// listenPool is nil unless `muster run` has --postgres-listen.
	listenPool *pgxpool.Pool
}

// GetPostgresDSN returns the address of Postgres.
func (s *Servers) GetPostgresDSN() (string, error) {
	return s.resolveDSN(&s.Postgres, installation.PostgresVariable)
}

// GetClickHouseDSN returns the address of ClickHouse.
func (s *Servers) GetClickHouseDSN() (string, error) {
	return s.resolveDSN(&s.ClickHouse, installation.ClickHouseVariable)
}

// OpenPool returns the command's shared Postgres pool, which connects on first use.
func (s *Servers) OpenPool(ctx context.Context) (*pgxpool.Pool, error) {
	if s.pool != nil {
		return s.pool, nil
	}
	dsn, err := s.GetPostgresDSN()
	if err != nil {
		return nil, err
	}
	s.pool, err = installation.OpenPool(ctx, dsn, installation.PostgresVariable)
	return s.pool, err
}

// OpenStore returns the command's shared store, which connects on first use.
func (s *Servers) OpenStore(ctx context.Context) (*clickhouse.Store, error) {
	if s.store != nil {
		return s.store, nil
	}
	pool, err := s.OpenPool(ctx)
	if err != nil {
		return nil, err
	}
	dsn, err := s.GetClickHouseDSN()
	if err != nil {
		return nil, err
	}
	s.store, err = clickhouse.Open(ctx, pool, dsn, clickhouse.Options{PoolSize: s.PoolSize})
	return s.store, err
}

// OpenCheckedStore is [Servers.OpenStore] for a command that queries ClickHouse itself. It fails if a schema is at another
// version, or if the servers are inconsistent with each other.
func (s *Servers) OpenCheckedStore(ctx context.Context) (*clickhouse.Store, error) {
	store, err := s.OpenStore(ctx)
	if err == nil {
		err = sql.Check(ctx, store.PG)
	}
	if err != nil {
		return nil, err
	}
	return store, store.CheckConsistency(ctx)
}

// Close closes whatever was opened.
func (s *Servers) Close() {
	if s.store != nil {
		s.store.Close()
	}
	if s.pool != nil {
		s.pool.Close()
	}
}

func (s *Servers) resolveDSN(dsn *string, variable string) (string, error) {
	if s.Postgres == "" && s.ClickHouse == "" {
		addresses, err := installation.ReadDefaultAddresses()
		if err != nil {
			return "", err
		}
		s.Postgres, s.ClickHouse = addresses.Postgres, addresses.ClickHouse
	}
	if *dsn == "" {
		return "", fmt.Errorf("%s is not set: name both servers, or neither to use those of `muster up`", variable)
	}
	return *dsn, nil
}

// execSQL runs a statement in Postgres, for a command that has no output.
func execSQL(ctx context.Context, servers *Servers, statement string, args ...any) error {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	_, err = pool.Exec(ctx, statement, args...)
	return err
}
