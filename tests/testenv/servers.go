package testenv

// This file is the part of the package that needs no [testing.TB]. The benchmarks use it directly.

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/sql/connpool"
)

// Databases locates the two databases of an installation.
type Databases struct {
	PostgresDSN, ClickHouseDSN string
	// MaxConnections bounds each pool of Postgres connections. 0 leaves pgx's default.
	MaxConnections int32
}

// Env returns the environment variables that point the muster binary at the databases.
func (d Databases) Env() []string {
	return []string{"MUSTER_POSTGRES=" + d.PostgresDSN, "MUSTER_CLICKHOUSE=" + d.ClickHouseDSN}
}

// OpenStore opens new connection pools to both databases. closeStore closes them.
func (d Databases) OpenStore(ctx context.Context) (_ *clickhouse.Store, closeStore func(), _ error) {
	config, err := pgxpool.ParseConfig(d.PostgresDSN)
	if err != nil {
		return nil, nil, err
	}
	if d.MaxConnections > 0 {
		config.MaxConns = d.MaxConnections
	}
	connpool.Configure(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	store, err := clickhouse.Open(ctx, pool, d.ClickHouseDSN, clickhouse.Options{})
	if err != nil {
		pool.Close()
		return nil, nil, err
	}
	return store, func() { store.Close(); pool.Close() }, nil
}

// LaunchRunner starts a runner in this process, with empty caches and connections of its own.
//
// stop drains the runner and may be called more than once. It returns the error with which the runner had already exited, if any.
func (d Databases) LaunchRunner(options server.Options) (stop func() error, _ error) {
	store, closeStore, err := d.OpenStore(context.Background())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	exited := make(chan error, 1)
	go func() {
		err := server.Run(ctx, store, options)
		if ctx.Err() != nil {
			err = nil
		}
		if options.Listener != nil {
			_ = options.Listener.Close() // Otherwise requests to a runner that failed to start would block forever.
		}
		exited <- err
	}()
	return sync.OnceValue(func() error {
		defer closeStore()
		cancel()
		return <-exited
	}), nil
}

// BuildBinary builds muster from the checkout that holds the working directory, and returns its path in outputDirectory.
func BuildBinary(outputDirectory string) (string, error) {
	path := filepath.Join(outputDirectory, "muster")
	// Unlike go build, go run caches the linked executable, so only the first caller waits for the linker.
	build := exec.Command("go", "run", "-exec", "cp", "github.com/muster-engine/muster/runner/cmd/muster", path)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build muster: %w\n%s", err, output)
	}
	return path, nil
}

// DedicatedServers is an embedded Postgres and ClickHouse that serve one installation, with open connections to it.
type DedicatedServers struct {
	*clickhouse.Store
	Databases

	Embedded   *embedded.Servers
	closeStore func()
}

// StartDedicatedServers starts both servers on the data in directory. It installs no schema.
// The program must have called [embedded.RunIfChild].
func StartDedicatedServers(ctx context.Context, directory string, maxConnections int32) (*DedicatedServers, error) {
	servers, err := embedded.Start(ctx, directory)
	if err != nil {
		return nil, err
	}
	s := &DedicatedServers{Embedded: servers, Databases: Databases{
		PostgresDSN: servers.Postgres.DSN(), ClickHouseDSN: servers.ClickHouse.DSN("muster"), MaxConnections: maxConnections,
	}}
	if s.Store, s.closeStore, err = s.OpenStore(ctx); err != nil {
		return nil, errors.Join(err, servers.Stop())
	}
	return s, nil
}

// Reinstall drops Muster's schemas in both databases and creates them again. Other ClickHouse databases are kept.
func (s *DedicatedServers) Reinstall(ctx context.Context) error {
	if err := s.Exec(ctx, "drop database if exists "+clickhouse.Quote(s.Database)+" sync", nil); err != nil {
		return err
	}
	err := s.PG.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if _, err := conn.Exec(ctx, "drop schema if exists audience, tq cascade"); err != nil {
			return err
		}
		return sql.Migrate(ctx, conn.Conn())
	})
	if err != nil {
		return err
	}
	return s.Migrate(ctx)
}

// Stop closes the connections and stops the servers. Their data is kept.
func (s *DedicatedServers) Stop() error {
	s.closeStore()
	return s.Embedded.Stop()
}
