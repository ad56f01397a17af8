package tq_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/measurements"
)

func TestReports_ComputeExpectedTimings(t *testing.T) {
	f := newFixture(t)
	f.exec("select tq.set_clock('2030-01-01 10:00Z')")
	f.submit(newTask("yesterday"))
	old := f.claimOnly("yesterday")
	f.advanceClock("42 seconds")
	f.complete(old)

	// Each step waits a second for its slot and runs for two.
	f.exec("select tq.set_clock('2030-01-02 12:00Z')")
	id := f.submit(newTask("first"), newSharedTask("main", "first"))
	runStep := func(name string) claimedTask {
		f.advanceClock("1 second")
		task := f.claimOnly(name)
		f.advanceClock("2 seconds")
		return task
	}
	f.complete(runStep("first"))
	f.addParents(runStep("main"), newTask("added"))
	f.complete(runStep("added"))
	f.complete(runStep("main"))
	f.exec("select tq.submit('waiting', $1)", []spec{{Name: "w", Type: "unhandled", Queue: "heavy"}})
	f.advanceClock("5 seconds")

	expected := map[string][]string{
		"processes": {"test total 1 12000.0", "test queue 1 4000.0", "test execution 1 8000.0"},
		"tasks":     {"x parents 3 2000.0 0.0 5400.0 6000.0", "x queue 3 1333.3", "x execution 3 2666.7"},
		"slowest":   {"3 12000.0 4000.0 8000.0\n", "1 5000.0 5000.0 0.0"},
		"load":      {"default 1 3 0 0.00 1900.0"},
		"backlog":   {"heavy 3 f 0 1 1 00:00:05"},
		"sharing":   {"x 1 1 0 0 0.0"},
		"compare":   {"test total p50 ms 42000.0 12000.0 -71.4"},
	}
	for _, report := range measurements.Reports() {
		table, err := report.Run(t.Context(), f.pool, measurements.Options{Process: id})
		require.NoError(t, err, report.Name)
		var lines, tasks []string
		for _, row := range table.Rows {
			lines, tasks = append(lines, strings.Join(row, " ")), append(tasks, row[1])
		}
		if report.Name == "critical-path" {
			assert.Equal(t, []string{"first", "added", "main"}, tasks)
			continue
		}
		require.Contains(t, expected, report.Name)
		for _, text := range expected[report.Name] {
			assert.Contains(t, strings.Join(lines, "\n"), text, report.Name)
		}
	}
}
