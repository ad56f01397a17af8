// Package schema_test tests the installation of the Postgres schemas.
package schema_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestMigrate_Concurrent(t *testing.T) {
	t.Parallel()
	dsn := testenv.NewEmptyPostgres(t)
	var group errgroup.Group
	for range 4 {
		conn := connect(t, dsn)
		group.Go(func() error { return sql.Migrate(t.Context(), conn) })
	}
	require.NoError(t, group.Wait())
	require.NoError(t, sql.Check(t.Context(), connect(t, dsn)))
}

func TestMigrateQueue_InstallsOnlyTQ(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewEmptyPostgres(t))
	require.ErrorContains(t, sql.CheckQueue(t.Context(), conn), "schema tq is at version 0")

	require.NoError(t, sql.MigrateQueue(t.Context(), conn))

	require.NoError(t, sql.CheckQueue(t.Context(), conn))
	var isAudienceAbsent bool
	require.NoError(t, conn.QueryRow(t.Context(), "select to_regnamespace('audience') is null").Scan(&isAudienceAbsent))
	require.True(t, isAudienceAbsent)
	// Postgres does not resolve the names in a PL/pgSQL body until it runs.
	rows, _ := conn.Query(t.Context(), "select proname::text from pg_proc where pronamespace = 'tq'::regnamespace and prosrc ~ 'audience'")
	referencingRoutines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	require.Empty(t, referencingRoutines, "schema tq must not refer to schema audience")
}

func TestMigrate_WithoutSuperuser(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewEmptyPostgres(t))
	// A built-in role without privileges, so that the test need not create a cluster-wide role.
	_, err := conn.Exec(t.Context(), fmt.Sprintf(
		"grant create on database %s to pg_database_owner; set session authorization pg_database_owner",
		conn.Config().Database))
	require.NoError(t, err)

	require.NoError(t, sql.Migrate(t.Context(), conn))

	var owner string
	require.NoError(t, conn.QueryRow(t.Context(),
		"select proowner::regrole::text from pg_proc where oid = 'tq.watchdog'::regproc").Scan(&owner))
	require.Equal(t, "pg_database_owner", owner)
}

func TestCheck_ReportsVersionMismatch(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewPostgres(t))
	shiftVersion := func(delta int) (version int) {
		require.NoError(t, conn.QueryRow(t.Context(),
			"update tq.schema_version set version = version + $1 returning version", delta).Scan(&version))
		return version
	}
	const message = "schema tq is at version %d and this program needs version %d: %s"
	current := shiftVersion(0)

	older := fmt.Sprintf(message, shiftVersion(-1), current, "run `muster migrate`")
	require.EqualError(t, sql.Check(t.Context(), conn), older)

	newer := fmt.Sprintf(message, shiftVersion(+2), current, "upgrade muster")
	require.EqualError(t, sql.Check(t.Context(), conn), newer)
	require.EqualError(t, sql.Migrate(t.Context(), conn), newer)
}

func connect(t *testing.T, dsn string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}
