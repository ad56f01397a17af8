package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/sql"
)

// NewPostgres returns the URL of a new, migrated database, which is dropped when the test ends.
func NewPostgres(t testing.TB) string {
	t.Helper()
	server := getPostgresServer(t)
	return server.cloneDatabase(t, server.getTemplate(t))
}

// NewEmptyPostgres returns the URL of a new database with no schema installed.
func NewEmptyPostgres(t testing.TB) string {
	t.Helper()
	return getPostgresServer(t).cloneDatabase(t, "template0")
}

// Migrate prepares a database on a test's own server as [NewPostgres] does, and returns dsn.
func Migrate(t testing.TB, dsn string) string {
	t.Helper()
	require.NoError(t, withConnection(dsn, migrate))
	return dsn
}

// migrate installs the schemas, and postpones their schedules by an hour, so that no clean-up runs
// during a test unless the test advances the clock.
func migrate(ctx context.Context, conn *pgx.Conn) error {
	if err := sql.Migrate(ctx, conn); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, "update tq.schedule set date_next = greatest(date_next, now() + '1 hour')")
	return err
}

// postgresAdmin creates and drops databases, through a URL whose role has that privilege.
type postgresAdmin struct {
	url *url.URL
	// getTemplate returns the name of a migrated database. It is created on first use, so that a broken
	// migration fails only the tests that need it.
	getTemplate func(testing.TB) string
}

var getPostgresServer = startOnce(func() (*postgresAdmin, error) {
	dsn, err := startPostgres(context.Background())
	if err != nil {
		return nil, err
	}
	server := &postgresAdmin{}
	if server.url, err = url.Parse(dsn); err != nil || server.url.Scheme == "" {
		return nil, errors.New("MUSTER_TEST_POSTGRES must be a postgres:// URL")
	}
	server.getTemplate = startOnce(server.createTemplate)
	return server, nil
})

func startPostgres(ctx context.Context) (string, error) {
	if dsn := os.Getenv("MUSTER_TEST_POSTGRES"); dsn != "" {
		return dsn, nil
	}
	if isDockerAvailable() {
		return startPostgresContainer(ctx)
	}
	server, err := embedded.NewPostgres(filepath.Join(tempDirectory, "postgres"))
	if err != nil {
		return "", err
	}
	atExit(func() error { server.Stop(); return nil })
	return server.DSN(), server.Start(ctx)
}

func (p *postgresAdmin) createTemplate() (string, error) {
	name := newDatabaseName()
	if err := p.createDatabase(name, "template0"); err != nil {
		return "", err
	}
	atExit(func() error { return p.dropDatabase(name) })
	return name, withConnection(withDatabase(p.url, name), migrate)
}

func (p *postgresAdmin) cloneDatabase(t testing.TB, template string) string {
	t.Helper()
	name := newDatabaseName()
	require.NoError(t, p.createDatabase(name, template))
	t.Cleanup(func() { require.NoError(t, p.dropDatabase(name)) })
	return withDatabase(p.url, name)
}

func (p *postgresAdmin) createDatabase(name, template string) error {
	return p.exec(fmt.Sprintf("create database %s template %s", name, template))
}

func (p *postgresAdmin) dropDatabase(name string) error {
	return p.exec(fmt.Sprintf("drop database %s with (force)", name))
}

func (p *postgresAdmin) exec(statement string) error {
	return withConnection(p.url.String(), func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, statement)
		return err
	})
}

// withConnection does not use the test's context, which is cancelled before clean-up functions run.
func withConnection(dsn string, use func(context.Context, *pgx.Conn) error) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, conn), conn.Close(ctx))
}

// SetDatabaseDefault changes a setting for later connections to the database of dsn, which is on the shared server.
func SetDatabaseDefault(t testing.TB, dsn, setting, value string) {
	t.Helper()
	require.NoError(t, getPostgresServer(t).exec(fmt.Sprintf("alter database %s set %s = '%s'", getDatabaseName(t, dsn), setting, value)))
}

// TerminateConnections ends every connection to the database of dsn, which is on the shared server.
func TerminateConnections(t testing.TB, dsn string) {
	t.Helper()
	require.NoError(t, getPostgresServer(t).exec(fmt.Sprintf(
		"select pg_terminate_backend(pid) from pg_stat_activity where datname = '%s'", getDatabaseName(t, dsn))))
}

func getDatabaseName(t testing.TB, dsn string) string {
	config, err := pgx.ParseConfig(dsn)
	require.NoError(t, err)
	return config.Database
}
