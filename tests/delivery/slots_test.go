package delivery_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
)

func TestDelivery_MoreReadyTasksThanSlots(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 3))
	c.ExecSQL("select tq.set_process_limit('suppress', 0), tq.set_queue('delivery', 200), tq.pause('delivery')")
	c.suppress("2")
	c.ExecSQL("select audience.add_destination(n::text, $1), audience.subscribe(n::text, 'vip') from generate_series(1, 150) n", e.URL)
	c.stopClock()
	c.ExecSQL("select tq.resume('delivery')")
	c.waitUntilDelivered()
	assert.Len(t, e.listBatches(), 150)
	assert.Equal(t, []string{"1", "3"}, e.readMembers("vip"))
}

func TestHandlers_RunInOneSlot(t *testing.T) {
	c, e := newFixtureWithoutRunner(t), newEndpoint(t)
	var options server.Options
	options.Runner.Concurrency = 1
	c.StartRunner(options)
	c.addPeople()
	c.ExecSQL("select tq.set_process_limit('suppress', 0)")
	c.suppress("2")
	c.subscribe("vip", e.newDestination())
	c.ExecSQL(`select audience.add_destination('meta', $1, '{"for": "meta"}'), audience.subscribe('meta', 'vip')`, t.TempDir())
	c.waitUntilDelivered()
	assert.Equal(t, []string{"1"}, e.readMembers("vip"))

	var ids []string
	require.NoError(t, c.PG.QueryRow(t.Context(), "call audience.feed_ids('vip', 1, 'members')").Scan(nil, &ids))
	assert.Equal(t, []string{"1"}, ids)
}

func TestDelivery_WithholdsClientSuppressedWhileItWaits(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 3))
	c.ExecSQL("select tq.set_process_limit('suppress', 0)")
	c.suppress("1")
	c.ExecSQL("select tq.pause('light')")
	c.subscribe("vip", e.newDestination())
	c.waitUntilBlockedOnSuppression(1)
	c.ExecSQL("select tq.pause('delivery'), tq.resume('light')")
	c.waitUntilBlockedOnSuppression(0)
	c.suppress("1", "2")
	c.ExecSQL("select tq.resume('delivery')")
	c.waitUntilDelivered()
	assert.Equal(t, []string{"3"}, e.readMembers("vip"))
}

func TestDelivery_ReportsAndRetriesFailedParentTask(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 3))
	c.ExecSQL("select tq.set_process_limit('suppress', 0)")
	c.suppress("1")
	c.ExecSQL(`create function public.fail() returns trigger language plpgsql as $$ begin raise check_violation using message = 'injected'; end $$;
		create trigger fail before update on audience.suppression_request execute function public.fail()`)
	c.subscribe("vip", e.newDestination())
	c.WaitUntilSQL("select status = 'failing' and error like '%injected%' from audience.delivery_status")

	c.ExecSQL("drop trigger fail on audience.suppression_request")
	c.ExecSQL("select audience.run_maintenance()")
	c.waitUntilDelivered()
	assert.Equal(t, []string{"2", "3"}, e.readMembers("vip"))
}
