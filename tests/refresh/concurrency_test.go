package refresh_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// startPausedRefresh starts a refresh and lets it take its snapshot, but keeps it from
// publishing until resume is called. Its last task waits in a paused queue of its own.
func (f *fixture) startPausedRefresh(name string) (processID int64, resume func()) {
	f.T.Helper()
	queue := f.QueryValue[string]("select gen_random_uuid()::text")
	f.ExecSQL("select tq.set_queue($1, 0)", queue)
	tx, err := f.PG.Begin(f.T.Context())
	require.NoError(f.T, err)
	require.NoError(f.T, tx.QueryRow(f.T.Context(), "select audience.refresh($1)", name).Scan(&processID))
	_, err = tx.Exec(f.T.Context(), "update tq.task_record set queue = $1 where process_id = $2 and name = 'publish'", queue, processID)
	require.NoError(f.T, err)
	require.NoError(f.T, tx.Commit(f.T.Context()))
	f.WaitUntilSQL("select tq.result($1, 'prepare') is not null", processID)
	return processID, func() { f.ExecSQL("select tq.set_queue($1, null)", queue) }
}

func (f *fixture) resumeRefresh(processID int64, resume func()) string {
	f.T.Helper()
	resume()
	return f.runRefresh("select $1::bigint", processID)
}

// newIndexedFixture returns a fixture whose ten buyers are indexed, so that a refresh does not read the table again.
func newIndexedFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.ExecClickHouse("system stop merges %s", f.Table("orders"))
	f.insertOrders(1, 10)
	f.ListMembers(buyers)
	f.defineAudience("buyers", buyers)
	return f
}

func TestRefresh_OlderIsSuperseded(t *testing.T) {
	f := newIndexedFixture(t)
	older, resume := f.startPausedRefresh("buyers")
	f.insertOrders(11, 12)
	assert.Equal(t, "published 1", f.refreshAudience("buyers"))
	assert.Equal(t, "superseded 1", f.resumeRefresh(older, resume))
	f.requireMembers("buyers", makeIDRange(1, 12))
}

func TestRefresh_RetriesSnapshotAfterOverlap(t *testing.T) {
	f := newIndexedFixture(t)
	first, resumeFirst := f.startPausedRefresh("buyers")
	second, resumeSecond := f.startPausedRefresh("buyers")
	assert.Equal(t, "published 1", f.resumeRefresh(first, resumeFirst))
	f.insertOrders(11, 12)
	assert.Equal(t, "published 2", f.resumeRefresh(second, resumeSecond))
	f.requireMembers("buyers", makeIDRange(1, 12))
}

func TestRefresh_RetriesSnapshotAfterRuleChange(t *testing.T) {
	f := newIndexedFixture(t)
	processID, resume := f.startPausedRefresh("buyers")
	f.defineAudience("buyers", `{"source": "orders", "where": {"id": 3}}`)
	assert.Equal(t, "published 1", f.resumeRefresh(processID, resume))
	f.requireMembers("buyers", makeIDRange(3, 3))
	assert.True(t, f.QueryValue[bool]("select rule ? 'where' from audience.version"))
}

func TestPublish_RequiresLease(t *testing.T) {
	f := newIndexedFixture(t)
	processID, resume := f.startPausedRefresh("buyers")
	f.stopRunner()
	resume()
	worker, err := bitmapworker.New(f.T.Context(), f.Store, bitmapworker.Options{IndexDirectory: f.T.TempDir()})
	require.NoError(f.T, err)
	defer worker.Close()
	claim := func() *task.Task {
		claimed := task.Task{ProcessID: processID}
		require.NoError(t, f.PG.QueryRow(t.Context(), "select task_id, attempt, params, inputs from tq.claim('test', '{audience.publish}', 1)").
			Scan(&claimed.ID, &claimed.Attempt, &claimed.Params, &claimed.Inputs))
		return &claimed
	}
	publish := func(attempt *task.Task) (string, error) {
		result, err := worker.Handlers()["audience.publish"](t.Context(), attempt)
		text, _ := json.Marshal(result)
		return string(text), err
	}
	loseLease := func() {
		f.ExecSQL("select tq.set_clock(tq.now() + '1 minute')")
		f.ExecSQL("select tq.watchdog()")
		f.ExecSQL("select tq.set_clock(tq.now() + '1 minute')")
	}

	stale := claim()
	loseLease()
	leaseHolder := claim()
	_, err = publish(stale)
	require.ErrorContains(t, err, "no longer holds")
	assert.Empty(t, f.listVersions("buyers"))

	// This attempt commits, and ends before it has reported or updated the view.
	_, err = publish(leaseHolder)
	require.NoError(t, err)
	f.ExecClickHouse("truncate table %s", f.Table("published"))
	loseLease()
	result, err := publish(claim())
	require.NoError(t, err)
	assert.Contains(t, result, `"outcome":"published"`)
	assert.Equal(t, []string{"10 +10 -0"}, f.listVersions("buyers"))
	f.requireMembers("buyers", makeIDRange(1, 10))
}
