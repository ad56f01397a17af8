// Package audience_test tests rules and sources on real servers.
package audience_test

import (
	"testing"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const spentOverTen = `{"source": "purchases", "during": {"from": "2024-01-01", "to": "2024-03-31"}, "having": {"sum": "amount", "gt": 10}}`

// countHeavyRuns returns how many tasks of the queue heavy have run their handlers.
func countHeavyRuns(r *testenv.Installation) int {
	return r.QueryValue[int]("select count(*) from tq.task where queue = 'heavy' and attempt > 0")
}

func explainRule(r *testenv.Installation, rule string, run bool) string {
	return r.QueryValue[string]("call audience.explain($1, run => $2)", rule, run)
}
