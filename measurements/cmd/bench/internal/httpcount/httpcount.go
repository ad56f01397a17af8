// Package httpcount times a count over HTTP beside the same count over SQL.
package httpcount

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// The values of the flags.
var (
	clientCount int
	roundCount  int
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&clientCount, "clients", 1_000_000, "number of clients")
	flags.IntVar(&roundCount, "rounds", 500, "counts per row and interface")
	return func(ctx context.Context) error { return options.Run(ctx, run) }
}

// A counter counts a rule through one interface.
type counter func(ctx context.Context, rule string) (int64, error)

func formatRule(threshold int64) string {
	return fmt.Sprintf(`{"all": [
		{"source": "transactions", "during": {"previous": "3 months"}, "having": {"sum": "amount", "gt": %d}},
		{"source": "transactions", "during": {"previous": "3 months"}, "where": {"mcc": {"in": [5812, 5814]}}}]}`, threshold)
}

func run(ctx context.Context, e *environment.Environment) error {
	bank := dataset.Bank{Database: "bank", Clients: clientCount, Transactions: 10 * clientCount, LastMonth: time.Now().UTC()}
	if err := e.PrepareSources(ctx, bank); err != nil {
		return err
	}
	runner, err := e.StartRunnerProcess(ctx)
	if err != nil {
		return err
	}
	defer runner.Stop()

	overSQL := func(ctx context.Context, rule string) (size int64, err error) {
		err = e.PG.QueryRow(ctx, "call audience.count($1)", rule).Scan(&size)
		return size, err
	}
	overHTTP := func(ctx context.Context, rule string) (int64, error) {
		var count struct{ Size int64 }
		response, err := runner.Call(ctx, http.MethodPost, "/v1/count", strings.NewReader(`{"rule": `+rule+`}`))
		if err == nil {
			err = json.Unmarshal(response, &count)
		}
		return count.Size, err
	}
	expected, err := overSQL(ctx, formatRule(5000))
	if err != nil {
		return err
	}
	if actual, err := overHTTP(ctx, formatRule(5000)); err != nil || actual != expected {
		return errors.Join(err, fmt.Errorf("HTTP counts %d and SQL %d", actual, expected))
	}
	return compareInterfaces(ctx, overSQL, overHTTP)
}

func compareInterfaces(ctx context.Context, overSQL, overHTTP counter) error {
	var thresholdOffset atomic.Int64
	repeated := func() string { return formatRule(5000) }
	newThreshold := func() string { return formatRule(5000 + thresholdOffset.Add(1)) }

	fmt.Printf("%d clients, %d counts per interface, in ms.\n\n", clientCount, roundCount)
	fmt.Println("| Rule | Callers | SQL p50 | HTTP p50 | Added | SQL p95 | HTTP p95 |\n|---|--:|--:|--:|--:|--:|--:|")
	for _, c := range []struct {
		name    string
		rule    func() string
		callers int
	}{{"Repeated", repeated, 1}, {"New threshold", newThreshold, 1}, {"New threshold", newThreshold, 16}} {
		// The interfaces alternate, so that a change in the load of the machine affects both.
		const batchCount = 10
		var times [2][]time.Duration
		for batch := range 2 * batchCount {
			elapsed, err := timeCounts(ctx, []counter{overSQL, overHTTP}[batch%2], c.rule, c.callers, max(roundCount/batchCount, 1))
			if err != nil {
				return err
			}
			times[batch%2] = append(times[batch%2], elapsed...)
		}
		ms := func(interfaceIndex, percent int) float64 {
			return timing.Percentile(times[interfaceIndex], percent).Seconds() * 1000
		}
		fmt.Printf("| %s | %d | %.2f | %.2f | %+.2f | %.2f | %.2f |\n", c.name, c.callers, ms(0, 50), ms(1, 50), ms(1, 50)-ms(0, 50), ms(0, 95), ms(1, 95))
	}
	return nil
}

func timeCounts(ctx context.Context, count counter, rule func() string, callers, counts int) ([]time.Duration, error) {
	times := make([]time.Duration, counts)
	var group errgroup.Group
	group.SetLimit(callers)
	for i := range times {
		group.Go(func() error {
			started := time.Now()
			_, err := count(ctx, rule())
			times[i] = time.Since(started)
			return err
		})
	}
	return times, group.Wait()
}
