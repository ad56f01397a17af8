package refresh

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-engine/muster/measurements/internal/timing"
)

// measureBulk refreshes all the audiences twice. The second time each has a new threshold, and so a delta.
func (b benchmark) measureBulk(ctx context.Context) error {
	rules := make([]ruleParameters, audienceCount)
	for i := range rules {
		rules[i] = b.drawRule()
	}
	first, _, err := b.refreshAll(ctx, rules)
	if err != nil {
		return err
	}
	const idleCounts = 60
	remainingCount := idleCounts
	idle, err := b.countWhile(ctx, func() (bool, error) { remainingCount--; return remainingCount > 0, nil })
	if err != nil {
		return err
	}
	for i := range rules {
		rules[i] = rules[i].withNewThreshold()
	}
	second, busy, err := b.refreshAll(ctx, rules)
	if err != nil {
		return err
	}
	statement, err := b.timeStatements(ctx, rules[:min(statementSampleCount, len(rules))])
	if err != nil {
		return err
	}

	all := statement * time.Duration(len(rules))
	title := fmt.Sprintf("%d statements in a row (from a sample of %d), against refreshing them at once", len(rules), statementSampleCount)
	printRow(title+": first versions", all, first, "at least 20")
	printRow(title+": with deltas", all, second, "at least 20")
	printRow(fmt.Sprintf("p95 of %d counts meanwhile, against that of %d when idle", len(busy), len(idle)),
		timing.Percentile(busy, 95), timing.Percentile(idle, 95), "at most 3")
	return b.measureSuppression(ctx)
}

// refreshAll defines and refreshes an audience for each of rules. It returns how long
// the refreshes took, and the times of the counts that ran concurrently.
func (b benchmark) refreshAll(ctx context.Context, rules []ruleParameters) (elapsed time.Duration, counts []time.Duration, err error) {
	ruleTexts := make([]string, len(rules))
	for i, q := range rules {
		ruleTexts[i] = q.formatJSON()
	}
	_, err = b.PG.Exec(ctx, "select audience.define('many ' || n, rule::jsonb) from unnest($1::text[]) with ordinality r (rule, n)", ruleTexts)
	if err != nil {
		return 0, nil, err
	}
	started := time.Now()
	var processes []int64
	err = b.PG.QueryRow(ctx, "select array_agg(audience.refresh(name)) from audience.audience where name like 'many %'").Scan(&processes)
	if err != nil {
		return 0, nil, err
	}
	counts, err = b.countWhile(ctx, func() (isRunning bool, err error) {
		err = b.PG.QueryRow(ctx, "select exists (select from tq.counted_process where type = 'refresh')").Scan(&isRunning)
		return isRunning, err
	})
	if err != nil {
		return 0, nil, err
	}
	elapsed = time.Since(started)

	var completedCount int
	err = b.PG.QueryRow(ctx, "select count(o.outcome) from unnest($1::bigint[]) p, audience.outcome(p) o", processes).Scan(&completedCount)
	if err == nil && completedCount != len(rules) {
		err = fmt.Errorf("only %d of %d refreshes completed", completedCount, len(rules))
	}
	return elapsed, counts, err
}

// countWhile counts a new rule every 100 ms, like an interactive user, while shouldContinue returns true.
func (b benchmark) countWhile(ctx context.Context, shouldContinue func() (bool, error)) ([]time.Duration, error) {
	const pause = 100 * time.Millisecond
	var times []time.Duration
	for {
		rule, started := b.drawRule().formatJSON(), time.Now()
		if _, err := b.PG.Exec(ctx, "call audience.count($1)", rule); err != nil {
			return nil, err
		}
		times = append(times, time.Since(started))
		if continues, err := shouldContinue(); err != nil || !continues {
			return times, err
		}
		time.Sleep(pause)
	}
}

// timeStatements returns the mean time of the fastest form of statement, and checks each answer against the audience.
func (b benchmark) timeStatements(ctx context.Context, rules []ruleParameters) (time.Duration, error) {
	totals := make([]time.Duration, len(rules[0].listStatements()))
	for i, q := range rules {
		var expected int64
		err := b.PG.QueryRow(ctx, "select size from audience.current_version where audience = $1", fmt.Sprint("many ", i+1)).Scan(&expected)
		if err != nil {
			return 0, err
		}
		for form, statement := range q.listStatements() {
			started := time.Now()
			actual, err := b.QueryCount(ctx, statement)
			if err != nil {
				return 0, err
			} else if actual != expected {
				return 0, fmt.Errorf("the audience has %d clients, but %s gives %d", expected, statement, actual)
			}
			totals[form] += time.Since(started)
		}
	}
	return slices.Min(totals) / time.Duration(len(rules)), nil
}

// measureSuppression times a suppression list from its upload until every audience has removed its clients.
func (b benchmark) measureSuppression(ctx context.Context) error {
	ids, err := b.SelectStrings(ctx, "select toString(client_id) from bank.clients limit 1000", nil)
	if err != nil {
		return err
	}
	started := time.Now()
	if _, err := b.PG.Exec(ctx, "call audience.put_list('stop', $1, 'id', suppression => true)", ids); err != nil {
		return err
	}
	if _, err := b.timeProcess(ctx, "select audience.enforce_suppression()"); err != nil {
		return err
	}
	elapsed := time.Since(started)
	var versions int
	err = b.PG.QueryRow(ctx, "select count(*) from audience.version where cause = 'suppression'").Scan(&versions)
	fmt.Printf("| Suppressing %d clients, which changes %d audiences | %s | | | |\n", len(ids), versions, roundDuration(elapsed))
	return err
}
