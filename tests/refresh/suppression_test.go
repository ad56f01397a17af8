package refresh_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// putSuppressionList replaces the entries of the list "stop", and waits for the suppression pass that this triggers.
func (f *fixture) putSuppressionList(entries ...string) {
	f.T.Helper()
	f.ExecSQL("call audience.put_list('stop', $1, suppression => true, force => true)", entries)
	f.WaitUntilSQL("select not exists (select from tq.process where type = 'suppress' and status <> 'COMPLETED')")
}

func removeIDs(all []string, removed ...string) []string {
	return slices.DeleteFunc(all, func(id string) bool { return slices.Contains(removed, id) })
}

func TestSuppress_BypassesGuardAndMinChange(t *testing.T) {
	f := newPublishedFixture(t)
	f.defineAudience("steady", buyers, "min_change => 1")
	f.defineAudience("others", `{"not": `+buyers+`}`)
	f.refreshAudience("steady")
	f.refreshAudience("others")
	f.insertOrders(51, 90)
	assert.Equal(t, "held 1", f.refreshInBackground("buyers"))

	f.putSuppressionList("7", "8")
	for _, name := range []string{"buyers", "steady"} {
		f.requireMembers(name, removeIDs(makeIDRange(1, 50), "7", "8"))
		assert.Equal(t, []string{"50 +50 -0", "48 +0 -2"}, f.listVersions(name))
	}
	assert.Len(t, f.listVersions("others"), 1)
	assert.Equal(t, removeIDs(makeIDRange(1, 50), "7", "8"), f.ListMembers(`{"audience": "buyers", "version": 1}`))

	assert.Equal(t, "published 3", f.runRefresh("select audience.approve('buyers')"))
	f.requireMembers("buyers", removeIDs(makeIDRange(1, 90), "7", "8"))
	f.putSuppressionList("8")
	assert.Equal(t, "published 4", f.refreshAudience("buyers"))
	f.requireMembers("buyers", removeIDs(makeIDRange(1, 90), "8"))
}

func TestSuppress_SpansBatchesWithColdCache(t *testing.T) {
	f := newPublishedFixture(t)
	f.ExecSQL("select audience.define('copy ' || n, $1) from generate_series(1, 120) n", buyers)
	f.ExecSQL("select audience.refresh(name) from audience.audience")
	f.WaitUntilSQL("select count(*) = 121 from audience.current_version")
	f.waitUntilIdle()
	f.stopRunner()
	f.startRunner()

	f.putSuppressionList("7")
	assert.Equal(t, 121, f.QueryValue[int]("select count(*) from audience.current_version where (version, size, exited) = (2, 49, 1)"))
	f.requireMembers("copy 120", removeIDs(makeIDRange(1, 50), "7"))
}

func TestSuppress_AppliesToRunningRefresh(t *testing.T) {
	f := newIndexedFixture(t)
	f.refreshAudience("buyers")
	f.insertOrders(11, 12)
	processID, resume := f.startPausedRefresh("buyers")
	f.putSuppressionList("1", "12")
	assert.Equal(t, "published 3", f.resumeRefresh(processID, resume))
	f.requireMembers("buyers", makeIDRange(2, 11))
	assert.Equal(t, []string{"10 +10 -0", "9 +0 -1", "10 +1 -0"}, f.listVersions("buyers"))
}

func TestSuppress_AppliesToChangedContact(t *testing.T) {
	f := newIndexedFixture(t)
	f.refreshAudience("buyers")
	f.ExecSQL("call audience.mark_contacts('clients', email => 'email')")
	f.putSuppressionList("c1@example.com", "gone@example.com")
	f.requireMembers("buyers", makeIDRange(2, 10))

	processID, resume := f.startPausedRefresh("buyers")
	f.Insert("clients", "(2, 'gone@example.com')")
	f.ExecSQL("select tq.set_clock('2030-03-01 12:01Z')")
	f.ExecSQL("select tq.fire_schedules()")
	f.WaitUntilSQL("select size = 8 from audience.current_version")
	assert.Equal(t, "unchanged 3", f.resumeRefresh(processID, resume))
	f.waitUntilIdle()
	f.requireMembers("buyers", makeIDRange(3, 10))
}

func TestDecideRefresh_RetriesSuppressionAfterPassBegins(t *testing.T) {
	f := newPublishedFixture(t)
	f.stopRunner()
	f.ExecSQL("select audience.prepare_suppression(0)")
	token := f.QueryValue[string]("select audience.prepare_refresh(jsonb_build_object('audience_id', id))->>'look' from audience.audience")
	f.ExecSQL("select audience.begin_suppression('contacts that changed meanwhile')")
	assert.Equal(t, "retry_suppression", f.QueryValue[string](`
		select (audience.decide_refresh(a, 0, jsonb_build_object('request', '{}'::jsonb, 'look', $1::jsonb, 'suppression_look', $1::jsonb))).next_action::text
		from audience.audience a`, token))
}

func TestSuppress_CoalescesConcurrentAdditions(t *testing.T) {
	f := newPublishedFixture(t)
	f.putSuppressionList("1")
	before := f.countProcesses("suppress")
	f.ExecSQL("select tq.set_process_limit('suppress', 0)")
	for _, id := range makeIDRange(2, 6) {
		f.ExecSQL("call audience.add_to_list('stop', array[$1])", id)
	}
	f.ExecSQL("select tq.set_process_limit('suppress', 1)")
	f.waitUntilIdle()
	assert.Equal(t, before+1, f.countProcesses("suppress"))
	assert.Equal(t, []string{"50 +50 -0", "49 +0 -1", "44 +0 -5"}, f.listVersions("buyers"))
}

func TestMaintenance_ResumesCancelledAddition(t *testing.T) {
	f := newPublishedFixture(t)
	f.putSuppressionList("1")
	f.advanceClock("2030-03-01 12:01")
	f.stopRunner()
	f.ExecSQL("select audience.queue_for_list('stop', '{2}', 'id')")
	f.ExecSQL("select tq.cancel(process_id) from audience.list_intake")
	f.startRunner()
	f.advanceClock("2030-03-01 12:02")
	f.requireMembers("buyers", makeIDRange(3, 50))
}

func TestSuppress_ContinuesAfterUnavailableSet(t *testing.T) {
	f := newPublishedFixture(t)
	f.defineAudience("later", buyers)
	f.refreshAudience("later")
	f.stopRunner()
	f.ExecClickHouse("alter table %s delete where set_id = '%s' settings mutations_sync = 1", f.Table("durable_chunk"),
		f.QueryValue[string]("select members_set::text from audience.version where audience = 'buyers'"))
	f.ExecSQL("select tq.configure('attempts', '1')")
	f.startRunner()
	f.ExecSQL("call audience.put_list('stop', '{50}', suppression => true)")
	err := f.tryExecSQL("call tq.wait($1)", f.QueryValue[int64]("select audience.enforce_suppression()"))
	require.ErrorContains(t, err, `load version 1 of audience "buyers"`)
	f.requireMembers("later", makeIDRange(1, 49))
}

func TestDependency_BlocksListRemoval(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("call audience.put_list('partner', '{1,2}')")
	f.defineAudience("shared", `{"not": {"list": "partner"}}`)
	require.ErrorContains(t, f.tryExecSQL("select audience.remove_list('partner')"), `list "partner" is used by audience "shared"`)
	f.ExecSQL("select audience.drop('shared')")
	f.ExecSQL("select audience.remove_list('partner')")
}
