// Package refresh times a refresh beside a gather that stores its set, and a
// thousand refreshes at once beside a sample of their ClickHouse statements.
//
// Every audience is "spent over X in some quarter, and bought under one of two
// codes". The source is indexed before anything is timed.
package refresh

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// The values of the flags.
var (
	clientCount          int
	audienceCount        int
	roundCount           int
	statementSampleCount int
	profilePath          string
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	flags.IntVar(&clientCount, "clients", 10_000_000, "number of clients, with ten transactions each on average")
	flags.IntVar(&audienceCount, "audiences", 1000, "number of audiences to refresh at once; 0 skips that")
	flags.IntVar(&roundCount, "rounds", 30, "number of single refreshes and gathers")
	flags.IntVar(&statementSampleCount, "sample", 5, "number of audiences whose statements are timed")
	flags.StringVar(&profilePath, "cpuprofile", "", "write a CPU profile of the runner to this file")
	return func(ctx context.Context) error { return options.Run(ctx, run) }
}

type benchmark struct {
	*environment.Environment

	bank dataset.Bank
}

func run(ctx context.Context, e *environment.Environment) error {
	lastMonth := time.Date(2025, 12, 1, 0, 0, 0, 0, time.UTC)
	b := benchmark{e, dataset.Bank{Database: "bank", Clients: clientCount, Transactions: 10 * clientCount, LastMonth: lastMonth}}
	if err := e.PrepareSources(ctx, b.bank); err != nil {
		return err
	}
	if err := e.RestartRunner(ctx, bitmapworker.DefaultMemory); err != nil {
		return err
	}
	if _, err := b.timeProcess(ctx, "select audience.submit_index('transactions')"); err != nil {
		return err
	}
	fmt.Printf("%d clients\n\n| What | Time | Against | Ratio | Target |\n|---|--:|--:|--:|--:|\n", clientCount)
	return timing.Profile(profilePath, func() error {
		if err := b.measureSingle(ctx); err != nil || audienceCount == 0 {
			return err
		}
		return b.measureBulk(ctx)
	})
}

// ruleParameters is the parameters of a rule.
type ruleParameters struct {
	from, end time.Time
	cents     int
	codes     [2]int
}

func (b benchmark) drawRule() ruleParameters {
	month, codes := rand.IntN(dataset.Months-2), rand.Perm(12)
	q := ruleParameters{from: b.bank.MonthStart(month), end: b.bank.MonthStart(month + 3)}
	q.codes = [2]int{dataset.Codes[codes[0]], dataset.Codes[codes[1]]}
	return q.withNewThreshold()
}

// withNewThreshold returns q with a new random threshold.
func (q ruleParameters) withNewThreshold() ruleParameters {
	q.cents = 300_000 + rand.IntN(500_000)
	return q
}

func (q ruleParameters) formatJSON() string {
	rows := fmt.Sprintf(`"source": "transactions", "during": {"from": %q, "to": %q}`,
		q.from.Format(time.DateOnly), q.end.AddDate(0, 0, -1).Format(time.DateOnly))
	return fmt.Sprintf(`{"all": [{%s, "having": {"sum": "amount", "gt": %de-2}}, {%[1]s, "where": {"mcc": {"in": [%[3]d, %d]}}}]}`,
		rows, q.cents, q.codes[0], q.codes[1])
}

// listStatements returns equivalent ClickHouse counts of the rule. They store no set and compute no delta.
func (q ruleParameters) listStatements() []string {
	window := fmt.Sprintf("from bank.transactions where ts >= %d and ts < %d", q.from.Unix(), q.end.Unix())
	spendTest := fmt.Sprintf("sum(amount) * 100 > %d", q.cents)
	codeTest := fmt.Sprintf("mcc in (%d, %d)", q.codes[0], q.codes[1])
	onePass := fmt.Sprintf("select count() from (select client_id %s group by client_id having %s and max(%s))", window, spendTest, codeTest)
	return []string{
		onePass,
		onePass + " settings optimize_aggregation_in_order = 1",
		fmt.Sprintf("select count() from (select client_id %s and client_id in (select client_id %[1]s and %s) group by client_id having %s)",
			window, codeTest, spendTest),
	}
}

// timeProcess times a process from its submission to its completion.
func (b benchmark) timeProcess(ctx context.Context, submit string, args ...any) (time.Duration, error) {
	started := time.Now()
	_, err := client.Run(ctx, b.PG, submit, args...)
	return time.Since(started), err
}

// measureSingle alternates gathers and refreshes. Each has a new threshold, so neither is served from a cache.
func (b benchmark) measureSingle(ctx context.Context) error {
	q := b.drawRule()
	q.codes = [2]int{5812, 5814}
	var gathers, refreshes, repeats []time.Duration
	for range 1 + roundCount {
		if _, err := b.PG.Exec(ctx, "select audience.define('single', $1)", q.withNewThreshold().formatJSON()); err != nil {
			return err
		}
		for _, step := range []struct {
			times            *[]time.Duration
			submit, argument string
		}{
			{&gathers, "select audience.gather($1)", q.withNewThreshold().formatJSON()},
			{&refreshes, "select audience.refresh($1)", "single"},
			{&repeats, "select audience.refresh($1)", "single"},
		} {
			elapsed, err := b.timeProcess(ctx, step.submit, step.argument)
			if err != nil {
				return err
			}
			*step.times = append(*step.times, elapsed)
		}
	}
	gathered := timing.Median(gathers[1:])
	printRow("A refresh with its delta, against a gather that stores its set (medians)", timing.Median(refreshes[1:]), gathered, "at most 2")
	printRow("A refresh of unchanged inputs, against the same", timing.Median(repeats[1:]), gathered, "")

	started := time.Now()
	size, err := b.QueryCount(ctx, "select uniqExact(id) from "+b.Table("members")+"(audience = 'single')")
	fmt.Printf("| Counting the %d distinct ids of the view in ClickHouse | %s | | | |\n", size, roundDuration(time.Since(started)))
	return err
}

func printRow(title string, measured, baseline time.Duration, target string) {
	fmt.Printf("| %s | %s | %s | %.3g | %s |\n", title, roundDuration(measured), roundDuration(baseline), measured.Seconds()/baseline.Seconds(), target)
}

func roundDuration(d time.Duration) time.Duration {
	if d > time.Second {
		return d.Round(10 * time.Millisecond)
	}
	return d.Round(100 * time.Microsecond)
}
