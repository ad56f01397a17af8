package lists_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestErase_AllowsConcurrentAppend(t *testing.T) {
	f := newEmptyFixture(t)
	appendRows := func(rows string) {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
		defer cancel()
		_, err := fileload.Load(ctx, f.Store, fileload.Request{
			Source: "orders", Path: f.writeFile("id,total\n" + rows), Mode: fileload.Append, Hints: tabular.Hints{Client: "id"},
		})
		require.NoError(t, err)
	}
	appendRows("zelda,5\nimpa,7\n")
	orders := f.Table("source_orders")
	f.ExecClickHouse("system stop merges %s", orders)
	erasureID := f.QueryValue[int64]("select audience.submit_erasure('{zelda}')")
	testenv.WaitUntil(t, func(c *assert.CollectT) {
		mutations, _ := f.SelectStrings(t.Context(), fmt.Sprintf("select command from system.mutations where database = '%s'", f.Database), nil)
		assert.NotEmpty(c, mutations)
	})

	appendRows("zelda,6\nlink,8\n")
	f.ExecClickHouse("system start merges %s", orders)
	f.ExecSQL("call audience.await_erasure($1)", erasureID)
	remaining, err := f.SelectStrings(t.Context(), "select toString(id) from "+orders+" order by id", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"impa", "link"}, remaining)
}

// A mutation that ClickHouse never starts holds its task, and a connection, until the time limit.
func TestCleanUp_DoesNotOccupyListSlots(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	r.ExecSQL("select tq.set_clock('2030-03-01 12:00Z'); update tq.schedule set date_next = tq.now()")
	for range 4 * 60 / 5 {
		r.ExecSQL("select tq.set_clock(tq.now() + '5 minutes')")
		r.ExecSQL("select tq.fire_schedules(), tq.watchdog()")
		r.ExecSQL("select tq.claim('hung', '{audience.clean_up,audience.tidy_lists}', 10, '1 day')")
	}
	require.Equal(t, 2, r.QueryValue[int]("select count(*) from tq.task where status = 'IN_PROGRESS'"))
	r.ExecSQL("select tq.submit('test', jsonb_build_array(audience.build_task('put', 'audience.put_list', '1')))")
	assert.Equal(t, 1, r.QueryValue[int]("select count(*) from tq.claim('free', '{audience.put_list}', 1)"))
}

func TestErase_CoversConcurrentListAddition(t *testing.T) {
	f := newEmptyFixture(t)
	f.ExecSQL("call audience.put_list('l', '{impa}', 'id')")
	// Otherwise the erasure would wait for the addition.
	f.ExecSQL("update audience.settings set erase_patience = '0'")
	// The trigger blocks the addition at the insert of its batch, after it has read the erased clients.
	tx, err := f.PG.Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(context.Background())
	_, err = tx.Exec(t.Context(), "select pg_advisory_xact_lock(7)")
	require.NoError(t, err)
	f.ExecSQL(`create function stall() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(7); return new; end';
		create trigger stall before insert on audience.list_batch for each row execute function public.stall()`)
	requestID := f.QueryValue[int64]("select audience.queue_for_list('l', '{zelda,link}', 'id')")
	f.WaitUntilSQL("exists (select from pg_stat_activity where datname = current_database() and wait_event = 'advisory')")

	f.ExecSQL("call audience.erase('{zelda}')")
	require.NoError(t, tx.Rollback(t.Context()))
	f.ExecSQL("call audience.await_list_request($1, null, null, null, null)", requestID)
	assert.Empty(t, f.findTablesContaining("zelda"))
	assert.Contains(t, f.findTablesContaining("link"), "list_entry")
}

func TestErase_DeletesEntriesOfFailedPut(t *testing.T) {
	f := newIdleFixture(t)
	f.ExecSQL("select audience.request_list_change('l', '{zelda}', 'id', null, true, false, false)")
	f.ExecSQL("select tq.cancel(process_id) from audience.list_request")
	f.StartRunner(server.Options{})
	f.ExecSQL("call audience.erase('{zelda}')")
	assert.Empty(t, f.findTablesContaining("zelda"))
}
