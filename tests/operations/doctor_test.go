package operations_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestDoctor_IgnoresRunnerWithoutHeartbeat(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	const gauge = "select value from audience.metrics() where name like '%runners'"
	env.ExecSQL("select tq.set_clock('2030-03-01 12:00Z')")
	env.ExecSQL("select tq.register_runner('gone', '{}')")
	assert.Empty(t, runDoctor(env))
	assert.Equal(t, 1, env.QueryValue[int](gauge))

	env.ExecSQL("select tq.set_clock('2030-03-01 12:02Z')")
	assert.Contains(t, runDoctor(env)["runners"], "none is running")
	assert.Zero(t, env.QueryValue[int](gauge))
}

func TestLiveRunner_IncludesBusyRunnerUntilLeaseExpires(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	env.ExecSQL("select tq.set_clock('2030-03-01 12:00Z')")
	env.ExecSQL(`select tq.register_runner('busy', '{x}'), tq.submit('test', '[{"name": "a", "type": "x"}]')`)
	env.ExecSQL("select tq.claim('busy', '{x}', 1, '10 minutes')")
	for timestamp, expectedCount := range map[string]int{"2030-03-01 12:09Z": 1, "2030-03-01 12:11Z": 0} {
		env.ExecSQL("select tq.set_clock($1::text::timestamptz)", timestamp)
		assert.Equal(t, expectedCount, env.QueryValue[int]("select count(*) from tq.live_runner"), timestamp)
	}
}
