package lists_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
)

const everybody = `{"everybody": true}`

func (f fixture) getSuppressionVersion() int {
	return f.QueryValue[int]("select audience.suppression_version()")
}

func TestSuppression_RemovesAllClientsSharingAddress(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("call audience.put_list('stop', '{family@example.com}', suppression => true)")
	f.ExpectMembers(everybody, "3", "4", "5", "6")
	f.ExpectMembers(`{"not": {"source": "clients", "where": {"city": "Omsk"}}}`, "6")
	f.ExpectMembers(`{"list": "stop"}`)

	plan := f.QueryValue[string](`call audience.explain('{"all": [{"source": "clients", "where": {"id": {"gt": 1}}}]}', run => true)`)
	assert.Regexp(t, `\nsuppression .*removes 1, leaves 4\nsuppression.stop +cache +2 clients`, plan)

	before := f.getSuppressionVersion()
	f.addToList("stop", "6")
	f.ExpectMembers(everybody, "3", "4", "5")
	f.putList("other", "3")
	assert.Equal(t, before+1, f.getSuppressionVersion())
	f.ExecSQL("select audience.set_suppression('other'), audience.set_suppression('stop', false)")
	f.ExpectMembers(everybody, "1", "2", "4", "5", "6")
	assert.Equal(t, before+3, f.getSuppressionVersion())
}

func TestSuppression_ShrinkingRequiresForce(t *testing.T) {
	f := newFixture(t)
	f.runMuster("list", "put", "stop", f.writeFile("1\n2\n3\n4\n5"), "--suppression")
	for _, content := range []string{"client_id\n", "1\n2"} {
		f.requireCommandError("--force", "list", "put", "stop", f.writeFile(content))
	}
	f.requireSQLError("replacing its 5 entries with 0", "call audience.put_list('stop', '{}')")
	f.requireSQLError("removing it", "select audience.remove_list('stop')")
	f.ExpectMembers(everybody, "6")

	f.putList("stop", "1", "2", "3")
	f.ExpectMembers(everybody, "4", "5", "6")
	f.runMuster("list", "put", "stop", f.writeFile("1"), "--force")
	f.ExpectMembers(everybody, "2", "3", "4", "5", "6")
	f.runMuster("list", "remove", "stop", "--force")
	assert.Len(t, f.ListMembers(everybody), 6)
}

func TestQueueForList_CoalescesAdditions(t *testing.T) {
	f := newIdleFixture(t)
	f.CreateSource("clients", "", "(id Int64) engine = MergeTree order by id")
	f.ExecClickHouse("insert into %s select number from numbers(300)", f.Table("clients"))
	stop := f.StartRunner(server.Options{})
	f.ExecSQL("call audience.put_list('stop', '{}', suppression => true)")
	stop()

	// An open transaction blocks no other addition.
	openTx, err := f.PG.Begin(t.Context())
	require.NoError(t, err)
	defer openTx.Rollback(t.Context())
	_, err = openTx.Exec(t.Context(), "select audience.queue_for_list('stop', '{299}', 'id')")
	require.NoError(t, err)
	for id := range 200 {
		f.ExecSQL("select audience.queue_for_list('stop', array[$1], 'id')", strconv.Itoa(id))
	}
	invalidRequestID := f.QueryValue[int64]("select audience.queue_for_list('stop', '{\"\"}', 'id')")
	assert.Equal(t, 1, f.QueryValue[int]("select count(*) from tq.task where type = 'audience.add_to_lists'"))

	f.StartRunner(server.Options{})
	assert.Equal(t, report{2, 1, 1, 0}, f.addToList("stop", "200", "300"))
	assert.Len(t, f.ListMembers(everybody), 99)
	f.requireSQLError("no row holds a valid entry", "select audience.get_list_request_progress($1)", invalidRequestID)

	require.NoError(t, openTx.Commit(t.Context()))
	for id := range 20 {
		f.addToList("stop", strconv.Itoa(201+id))
	}
	assert.Len(t, f.ListMembers(everybody), 78)
	assert.Less(t, f.QueryValue[int]("select count(*) from audience.list_batch where list_id is not null"), 12, "small batches are merged")
}
