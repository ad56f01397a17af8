package delivery_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

// Each time, the audience changes back in part before the retry. A delivery that
// had been forgotten would leave the receiver with clients who have since exited.
func TestDelivery_SurvivesKillAtEachStep(t *testing.T) {
	t.Parallel()
	for kind, newDestination := range destinations {
		t.Run(kind, func(t *testing.T) {
			c := newFixtureWithoutRunner(t)
			target := newDestination(t) // first, as the runner inherits its credentials
			k := newCrashFixture(c)
			c.ExecSQL("select audience.define('vip', $1)", c.createRule(nil))
			c.subscribe("vip", target)
			first := 1
			round := func(step string, block, wait, release func()) {
				block()
				c.publish("vip", makeIDRange(first+20, first+49))
				wait()
				k.kill()
				release()
				k.start()
				first += 5
				c.publish("vip", makeIDRange(first, first+29))
				c.ExecSQL("update tq.lease set date_ends = tq.now() - interval '1 minute' where queue = 'delivery'")
				c.ExecSQL("select tq.watchdog()")
				c.waitUntilDelivered()
				testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Equal(t, makeIDRange(first, first+29), target.readMembers(t), step) })
			}

			for _, step := range []string{"end", "begin", "open"} {
				for _, commits := range []bool{false, true} {
					round(step, func() { k.block(step) }, k.waitUntilBlocked, func() { k.unblock(commits) })
				}
			}
			for request := int32(1); request <= 3 && target.breakpoint != nil; request++ {
				round("midway", func() { target.breakpoint.countdown.Store(request) }, func() { receive(t, target.breakpoint.reached) }, func() {})
			}
		})
	}
}

// crashFixture runs a runner as a process, and holds it up inside one of a delivery's steps in Postgres.
type crashFixture struct {
	*fixture

	runner  *exec.Cmd
	unblock func(commits bool)
}

func newCrashFixture(c *fixture) *crashFixture {
	c.ExecSQL(`update tq.setting set retry_delay = '0';
		create table public.blocked_step (name text);
		create function public.block() returns trigger language plpgsql as $$ begin
			if exists (select from public.blocked_step where strpos(current_query(), name || '_delivery(') > 0) then
				perform pg_advisory_xact_lock(1);
			end if;
			return null;
		end $$;
		create trigger block after update on audience.subscription for each row execute function public.block()`)
	k := &crashFixture{fixture: c}
	k.start()
	c.T.Cleanup(func() { _ = k.runner.Wait() }) // the end of the test kills it
	return k
}

func (k *crashFixture) start() {
	k.runner = k.Command("run", "--listen", "off")
	require.NoError(k.T, k.runner.Start())
}

func (k *crashFixture) kill() {
	// Only the delivery is to be cut off, as other tasks would wait out their leases.
	k.WaitUntilSQL("not exists (select from tq.task where date_finished is null and queue <> 'delivery')")
	require.NoError(k.T, k.runner.Process.Kill())
	require.Error(k.T, k.runner.Wait())
}

const blockedBackends = "from pg_stat_activity where datname = current_database() and wait_event = 'advisory'"

func (k *crashFixture) block(step string) {
	tx, err := k.PG.Begin(k.T.Context())
	require.NoError(k.T, err)
	_, err = tx.Exec(k.T.Context(), "select pg_advisory_xact_lock(1)")
	require.NoError(k.T, err)
	k.ExecSQL("insert into public.blocked_step values ($1)", step)
	k.unblock = func(commits bool) {
		k.ExecSQL("delete from public.blocked_step")
		if !commits {
			k.ExecSQL("select pg_terminate_backend(pid, 60000) " + blockedBackends)
		}
		require.NoError(k.T, tx.Rollback(k.T.Context()))
	}
	k.T.Cleanup(func() { _ = tx.Rollback(k.T.Context()) })
}

func (k *crashFixture) waitUntilBlocked() { k.WaitUntilSQL("exists (select " + blockedBackends + ")") }
