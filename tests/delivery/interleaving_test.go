package delivery_test

import (
	"context"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/task"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// waitUntilBlockedOnSuppression returns once that number of deliveries have requested the suppressed set, while the queue light is paused.
func (c *fixture) waitUntilBlockedOnSuppression(deliveries int) {
	c.T.Helper()
	c.WaitUntilSQL("select count(*) = $1 from tq.task t join audience.subscription s using (process_id) where t.name like 'prepare%' and t.date_finished is null", deliveries)
}

func TestDelivery_SupersededByResendReturnsNoError(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 5))
	c.ExecSQL("select tq.pause('delivery')")
	c.subscribe("vip", e.newDestination())
	// The lock blocks the handler after it has opened the delivery, as it looks for suppression lists.
	tx, err := c.PG.Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(context.Background())
	_, err = tx.Exec(t.Context(), "lock table audience.list")
	require.NoError(t, err)

	// Outside a runner, nothing interrupts the handler when its process is cancelled.
	worker, err := bitmapworker.New(c.T.Context(), c.Store, bitmapworker.Options{IndexDirectory: c.T.TempDir()})
	require.NoError(c.T, err)
	defer worker.Close()
	overtaken := &task.Task{
		ProcessID: c.QueryValue[int64]("select process_id from audience.subscription"), Attempt: 1,
		Params: c.QueryValue[[]byte]("select to_jsonb(id) from audience.subscription"),
	}
	ended := make(chan error, 1)
	go func() {
		_, err := worker.Handlers()["audience.deliver"](t.Context(), overtaken)
		ended <- err
	}()
	c.WaitUntilSQL("select attempt = 1 from audience.subscription")
	c.ExecSQL("select audience.resend('out')")
	require.NoError(t, tx.Rollback(t.Context()))
	require.NoError(t, receive(t, ended))
	assert.Empty(t, e.listBatches())

	c.ExecSQL("select tq.resume('delivery')")
	c.waitUntilDelivered()
	assert.Equal(t, makeIDRange(1, 5), e.readMembers("vip"))
}

func TestDelivery_RestartsAfterResend(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 50))
	e.midway.countdown.Store(2)
	c.subscribe("vip", e.newDestination())
	receive(t, e.midway.reached)
	c.ExecSQL("select audience.resend('out')")
	c.waitUntilDelivered()

	batches := e.listBatches()
	require.Len(t, batches, 2+5)
	assert.True(t, batches[2].Full && batches[2].Batch == 1 && batches[2].Delivery > batches[1].Delivery, "%+v", batches[2])
	assert.Equal(t, makeIDRange(1, 50), e.readMembers("vip"))
}

func TestDelivery_SkipsNoClientAfterErasureBetweenAttempts(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.ExecSQL("update audience.settings set erase_grace = '0'")
	c.publish("vip", makeIDRange(1, 1))
	c.subscribe("vip", e.newDestination())
	c.waitUntilDelivered()

	e.rejectBatches(http.StatusInternalServerError, func(batch webhook.Batch) bool { return batch.Batch == 2 })
	c.ExecSQL("select audience.pause_destination('out')")
	c.publish("vip", makeIDRange(2, 30))
	erasure := c.QueryValue[int64]("select audience.submit_erasure('{1}')")
	c.WaitUntilSQL("select date_published is not null from audience.erasure")
	c.ExecSQL("select audience.resume_destination('out')")
	c.waitUntilFailing()

	// The first batch, which was acknowledged, would now include one more client.
	c.ExecSQL("update audience.settings set erase_patience = '0'")
	c.ExecSQL("call audience.await_erasure($1)", erasure)
	e.interceptor.Store(nil)
	c.resumeDestination()
	assert.Equal(t, makeIDRange(2, 30), e.readMembers("vip"))
}

func TestDelivery_WaitsWithoutHoldingConnections(t *testing.T) {
	c := newFixtureWithoutRunner(t)
	few, err := url.Parse(c.PostgresDSN)
	require.NoError(t, err)
	options := few.Query()
	options.Set("pool_max_conns", "2")
	few.RawQuery = options.Encode()
	testenv.Open(t, few.String(), c.ClickHouseDSN).StartRunner(server.Options{})

	c.suppress("9")
	c.publish("vip", makeIDRange(1, 5))
	c.ExecSQL("select tq.pause('light')")
	for _, name := range []string{"first", "second"} {
		c.ExecSQL("select audience.add_destination($1, $2), audience.subscribe($1, 'vip')", name, t.TempDir())
	}
	c.waitUntilBlockedOnSuppression(2)
	c.ExecSQL("select tq.resume('light')")
	c.waitUntilDelivered()
}

func TestDelivery_NumberIncreasesAfterRestore(t *testing.T) {
	c, e := newFixture(t), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 5))
	c.subscribe("vip", e.newDestination())
	c.waitUntilDelivered()
	backedUp := c.QueryValue[int64]("select last_value from audience.delivery_seq")
	c.publish("vip", makeIDRange(2, 6))
	c.waitUntilDelivered()

	c.ExecSQL("select setval('audience.delivery_seq', $1)", backedUp)
	require.NoError(t, c.Reconcile(t.Context()))
	c.waitUntilDelivered()
	batches := e.listBatches()
	require.Len(t, batches, 3)
	assert.True(t, batches[2].Full && batches[2].Delivery > batches[1].Delivery, "%+v", batches[2])
}
