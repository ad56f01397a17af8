package refresh_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefresh_FailsAfterMaxRounds(t *testing.T) {
	f := newIndexedFixture(t)
	f.ExecSQL("update audience.settings set max_refresh_rounds = 1")
	processID, resume := f.startPausedRefresh("buyers")
	f.defineAudience("buyers", lastWeek)
	resume()
	require.ErrorContains(t, f.tryExecSQL("call tq.wait($1)", processID), "1 times in a row (max_refresh_rounds)")
	assert.Equal(t, 1, f.QueryValue[int]("select sum(failures) from tq.task_record where process_id = $1", processID))
	assert.Empty(t, f.listVersions("buyers"))
}

func TestGetRefreshLimits_FollowsSettings(t *testing.T) {
	f := newIndexedFixture(t)
	getLimits := func(coreCount int) string {
		return f.QueryValue[string]("select audience.get_refresh_limits($1)::text", coreCount)
	}
	assert.Equal(t, "(1,00:00:00.05)", getLimits(1))
	assert.Equal(t, "(3,00:00:00.05)", getLimits(7))
	f.ExecSQL("update audience.settings set refresh_concurrency_per_core = 2, refresh_yield_timeout = '0'")
	assert.Equal(t, "(14,00:00:00)", getLimits(7))
	assert.Equal(t, "published 1", f.refreshAudience("buyers"))
}

func TestDecideSuppression_LimitsSnapshots(t *testing.T) {
	f := newFixture(t)
	decide := func(roundCount, versionLag int) string {
		return f.QueryValue[string]("select audience.decide_suppression($1, audience.suppression_version() - $2)::text", roundCount, versionLag)
	}
	assert.Equal(t, "skip", decide(0, 0))
	f.putSuppressionList("1")
	assert.Equal(t, "take_snapshot", decide(0, 0))
	assert.Equal(t, "evaluate", decide(1, 0))
	assert.Equal(t, "take_snapshot", decide(2, 1))
	assert.Equal(t, "evaluate", decide(3, 1))
}

func TestDecideFailure_SnoozesConnectErrorsUntilOutageTimeout(t *testing.T) {
	f := newFixture(t)
	decide := func(isConnectError bool) string {
		return f.QueryValue[string]("select next_action::text from audience.decide_failure(-1, $1)", isConnectError)
	}
	assert.Equal(t, "fail_attempt", decide(false), "an interrupted attempt is always counted")

	// Each gap counts for a quarter of outage_timeout at most.
	for range 4 {
		assert.Equal(t, "snooze", decide(true))
		f.ExecSQL("update audience.task_outage set date_failed = date_failed - interval '1 hour'")
	}
	assert.Equal(t, "fail_attempt", decide(true))
	assert.Equal(t, "snooze", decide(true), "each attempt has its own outage_timeout")
}
