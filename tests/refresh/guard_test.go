package refresh_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/source"
)

// newPublishedFixture returns a fixture whose audience "buyers" has the clients 1 to 50 in version 1.
func newPublishedFixture(t *testing.T, options ...string) *fixture {
	t.Helper()
	f := newFixture(t)
	f.insertOrders(1, 50)
	f.defineAudience("buyers", buyers, options...)
	f.refreshAudience("buyers")
	return f
}

// replaceOrders leaves only the given clients with an order.
func (f *fixture) replaceOrders(first, last int) {
	f.T.Helper()
	f.ExecClickHouse("truncate table %s", f.Table("orders"))
	f.insertOrders(first, last)
}

func (f *fixture) getHoldReasons() string {
	f.T.Helper()
	return f.QueryValue[string]("select coalesce(string_agg(reason, ', '), '') from audience.held")
}

func TestGuard_HoldsPartiallyLoadedTable(t *testing.T) {
	f := newPublishedFixture(t)
	f.replaceOrders(1, 25)
	assert.Equal(t, "held 1", f.refreshInBackground("buyers"))
	assert.Equal(t, "0 clients would enter and 25 of 50 exit, and max_change is 30%", f.getHoldReasons())
	f.requireMembers("buyers", makeIDRange(1, 50))

	f.insertOrders(26, 52)
	assert.Equal(t, "published 2", f.refreshInBackground("buyers"))
	assert.Empty(t, f.getHoldReasons())
	require.ErrorContains(t, f.tryExecSQL("select audience.approve('buyers')"), `no refresh of audience "buyers" is held`)
}

func TestApprove_PublishesHeldMembers(t *testing.T) {
	f := newPublishedFixture(t)
	f.insertOrders(51, 90)
	assert.Equal(t, "held 1", f.refreshInBackground("buyers"))
	f.insertOrders(91, 99)
	assert.Equal(t, "published 2", f.runRefresh("select audience.approve('buyers')"))
	f.requireMembers("buyers", makeIDRange(1, 90))
	assert.Empty(t, f.getHoldReasons())
	assert.Equal(t, "published 3", f.refreshInBackground("buyers"))
}

func TestGuard_HoldsEmptyResultAtAnyMaxChange(t *testing.T) {
	f := newPublishedFixture(t, "max_change => 5", "max_age => '1 hour'")
	f.replaceOrders(1, 0)
	f.advanceClock("2030-03-01 13:00")
	assert.Equal(t, "all 50 clients would exit", f.getHoldReasons())
	f.ExecSQL("select audience.reject('buyers')")
	f.advanceClock("2030-03-01 13:01")
	assert.Empty(t, f.getHoldReasons())
	f.requireMembers("buyers", makeIDRange(1, 50))

	f.defineAudience("buyers", buyers, "guard => false")
	f.advanceClock("2030-03-01 14:00")
	f.requireMembers("buyers", makeIDRange(1, 0))
}

func TestMaxLag_HoldsRefreshOfStaleSource(t *testing.T) {
	f := newPublishedFixture(t)
	f.ExecSQL("select audience.set_max_lag('orders', '2 hours'), audience.set_max_lag('clients', '1 minute')")
	f.advanceClock("2030-03-01 12:01")
	f.insertOrders(51, 51)
	f.advanceClock("2030-03-01 13:00")
	f.advanceClock("2030-03-01 15:00")
	assert.Equal(t, "published 2", f.refreshInBackground("buyers"))

	// Neither a delete nor a merge is a new row.
	f.ExecClickHouse("alter table %s delete where id = 1 settings mutations_sync = 1", f.Table("orders"))
	f.ExecClickHouse("optimize table %s final", f.Table("orders"))
	f.advanceClock("2030-03-01 15:01")
	assert.Equal(t, "held 2", f.refreshInBackground("buyers"))
	assert.Equal(t, `source "orders" has had no new rows for more than 02:00:00`, f.getHoldReasons())

	f.insertOrders(52, 52)
	f.advanceClock("2030-03-01 15:02")
	assert.Equal(t, "published 3", f.refreshInBackground("buyers"))
}

func TestMaxLag_FallingRowCountIsNotNewRows(t *testing.T) {
	f := newPublishedFixture(t)
	f.ExecClickHouse("create view %s as select id from %s", f.Table("order_view"), f.Table("orders"))
	f.Register(source.Spec{Name: "order_view", Client: "id"})
	f.defineAudience("buyers", `{"source": "order_view"}`)
	f.ExecSQL("select audience.set_max_lag('order_view', '2 hours')")
	f.advanceClock("2030-03-01 12:01")
	f.ExecClickHouse("alter table %s delete where id = 1 settings mutations_sync = 1", f.Table("orders"))
	f.advanceClock("2030-03-01 15:00")
	assert.Equal(t, "held 1", f.refreshInBackground("buyers"))

	f.insertOrders(51, 51)
	f.advanceClock("2030-03-01 15:01")
	assert.Equal(t, "published 2", f.refreshInBackground("buyers"))
}
