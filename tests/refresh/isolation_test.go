package refresh_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDefine_StaleSnapshotCannotBreakAudienceGraph(t *testing.T) {
	f := newFixture(t)
	const (
		aUsesB = `select audience.define('a', '{"audience": "b"}')`
		bUsesA = `select audience.define('b', '{"audience": "a"}')`
		dropB  = "select audience.drop('b')"
	)
	for _, level := range []pgx.TxIsoLevel{pgx.RepeatableRead, pgx.Serializable} {
		for _, c := range []struct{ committed, stale, expectedOnRetry string }{
			{aUsesB, bUsesA, "a cycle"},
			{aUsesB, dropB, `is used by audience "a"`},
			{dropB, aUsesB, `unknown audience "b"`},
		} {
			f.defineAudience("a", buyers)
			f.defineAudience("b", buyers)
			tx, err := f.PG.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: level})
			require.NoError(t, err)
			_, err = tx.Exec(t.Context(), "select from audience.audience") // takes the snapshot
			require.NoError(t, err)
			f.ExecSQL(c.committed)

			_, err = tx.Exec(t.Context(), c.stale)
			require.NoError(t, tx.Rollback(t.Context()))
			assert.ErrorContains(t, err, "SQLSTATE 40001", "%s: %s", level, c.stale)
			assert.ErrorContains(t, f.tryExecSQL(c.stale), c.expectedOnRetry)
		}
	}
}
