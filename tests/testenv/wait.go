package testenv

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Timeout bounds every wait of a test. It is long, since no test measures speed and CI's machine may be slow.
const Timeout = 2 * time.Minute

const pollInterval = 5 * time.Millisecond

// WaitUntil calls check until it passes, and fails the test with its last failures after [Timeout].
// check passes its argument to the functions of packages assert and require.
func WaitUntil(t testing.TB, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Timeout, pollInterval)
}

// WaitUntilSQL waits until a boolean expression, or a query of one boolean, is true in Postgres. Null counts as false.
func (env *Installation) WaitUntilSQL(condition string, args ...any) {
	env.T.Helper()
	WaitUntilQuery(env.T, env.PG, condition, args...)
}

// RowQuerier is a Postgres pool, connection or transaction.
type RowQuerier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// WaitUntilQuery is [Installation.WaitUntilSQL] for a database that is not an installation's.
func WaitUntilQuery(t testing.TB, db RowQuerier, condition string, args ...any) {
	t.Helper()
	WaitUntil(t, func(c *assert.CollectT) {
		var isTrue bool
		require.NoError(c, db.QueryRow(t.Context(), "select coalesce(("+condition+"), false)", args...).Scan(&isTrue), condition)
		assert.True(c, isTrue, condition)
	})
}

// WaitForProcess waits until a process has completed, and fails the test if it ends in any other way.
func (env *Installation) WaitForProcess(processID int64) {
	env.T.Helper()
	env.ExecSQL("call tq.wait($1, $2)", processID, Timeout)
}

// RunProcess runs a query that submits a process and returns its id, waits for that to complete, and returns the id.
func (env *Installation) RunProcess(submit string, args ...any) int64 {
	env.T.Helper()
	processID := env.QueryValue[int64](submit, args...)
	env.WaitForProcess(processID)
	return processID
}

// WaitUntilNoRows waits until a query returns no rows in Postgres. A query that fails is tried again.
func (env *Installation) WaitUntilNoRows(query string) {
	env.T.Helper()
	WaitUntil(env.T, func(c *assert.CollectT) {
		var rows []string
		require.NoError(c, env.PG.QueryRow(env.T.Context(), "select array(select found::text from ("+query+") found)").Scan(&rows), query)
		assert.Empty(c, rows, query)
	})
}
