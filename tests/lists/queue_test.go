package lists_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// runOverlapping runs statement twice in each of two overlapping transactions, with the parameters firstID to firstID+3.
// Both transactions must commit. It returns the statement's results.
func (f fixture) runOverlapping(level pgx.TxIsoLevel, statement string, firstID int) (results []int64) {
	f.T.Helper()
	// A statement that waits for the other transaction's lock would otherwise wait for ever.
	ctx, cancel := context.WithTimeout(f.T.Context(), testenv.Timeout)
	defer cancel()
	var transactions [2]pgx.Tx
	for i := range transactions {
		tx, err := f.PG.BeginTx(ctx, pgx.TxOptions{IsoLevel: level})
		require.NoError(f.T, err)
		defer tx.Rollback(ctx)
		transactions[i] = tx
	}
	for i := range 4 {
		var result int64
		require.NoError(f.T, transactions[i%2].QueryRow(ctx, statement, strconv.Itoa(firstID+i)).Scan(&result), "%s: %s", level, statement)
		results = append(results, result)
	}
	for _, tx := range transactions {
		require.NoError(f.T, tx.Commit(ctx), "%s: %s", level, statement)
	}
	return results
}

func TestQueueForList_OverlappingTransactionsCommit(t *testing.T) {
	f := newFixture(t)
	for _, level := range []pgx.TxIsoLevel{pgx.RepeatableRead, pgx.Serializable} {
		f.ExecSQL("call audience.put_list('stop', '{}', suppression => true, force => true)")
		for _, requestID := range f.runOverlapping(level, "select audience.queue_for_list('stop', array[$1], 'id')", 1) {
			f.ExecSQL("call audience.await_list_request($1, null, null, null, null)", requestID)
		}
		f.ExpectMembers(everybody, "5", "6")
	}
}

func TestSubmitFunctions_OverlappingRepeatableReadTransactionsCommit(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("select audience.define('all', $1)", everybody)
	for _, statement := range []string{
		`select audience.gather(jsonb_build_object('source', 'clients', 'where', jsonb_build_object('city', $1::text)))`,
		"select audience.refresh('all', priority => $1::text::int)",
		"select audience.enforce_suppression() where $1::text is not null",
	} {
		for _, processID := range f.runOverlapping(pgx.RepeatableRead, statement, 1) {
			f.ExecSQL("call tq.wait($1)", processID)
		}
	}
	f.ExecSQL("update audience.settings set erase_grace = '0'")
	for _, erasureID := range f.runOverlapping(pgx.RepeatableRead, "select audience.submit_erasure(array[$1])", 1) {
		f.ExecSQL("call audience.await_erasure($1)", erasureID)
	}
	f.ExpectMembers(everybody, "5", "6")
}

func TestQueueForList_RejectsContactsWithoutMarkedColumn(t *testing.T) {
	f := newUnmarkedFixture(t)
	f.putList("stop", "1")
	f.requireSQLError("no source has such a column marked", "select audience.queue_for_list('stop', '{family@example.com}', 'email')")
}

func TestQueueForList_RetriesAfterFailedProcess(t *testing.T) {
	f := newIdleFixture(t)
	f.CreateSource("clients", "", "(id Int64) engine = MergeTree order by id")
	f.Insert("clients", "(1), (2)")
	stop := f.StartRunner(server.Options{})
	f.ExecSQL("call audience.put_list('stop', '{}', suppression => true)")
	stop()
	requestID := f.QueryValue[int64]("select audience.queue_for_list('stop', '{1}', 'id')")
	f.ExecSQL("select tq.cancel(process_id) from audience.list_request where id = $1", requestID)
	f.ExecSQL("select tq.set_clock(now() + interval '2 minutes')")

	f.StartRunner(server.Options{})
	f.WaitUntilSQL("select receipt is not null from audience.list_request where id = $1", requestID)
	f.ExpectMembers(everybody, "2")
}
