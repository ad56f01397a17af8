package schema_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMigrate_SetsReplicaIdentity(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewEmptyPostgres(t))
	_, err := conn.Exec(t.Context(), "create publication p for all tables")
	require.NoError(t, err)
	require.NoError(t, sql.Migrate(t.Context(), conn))

	rows, _ := conn.Query(t.Context(), `
		select oid::regclass::text from pg_class
		where relnamespace in ('tq'::regnamespace, 'audience'::regnamespace) and relkind = 'r'`)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	require.Contains(t, tables, "tq.lease")
	for _, table := range tables {
		// Postgres rejects this for a published table without a replica identity, even though no row matches.
		_, err := conn.Exec(t.Context(), "delete from "+table+" where false")
		require.NoError(t, err, table)
	}
}
