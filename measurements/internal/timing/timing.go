// Package timing measures, summarizes and profiles the runs of a benchmark.
package timing

import (
	"os"
	"runtime/pprof"
	"slices"
	"time"
)

// Median returns the median of one or more times.
func Median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Percentile returns the smallest of times that exceeds percent percent of them. 100 gives the maximum.
func Percentile(times []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(times))[min(len(times)*percent/100, len(times)-1)]
}

// Profile calls run, and writes a CPU profile of this process meanwhile unless path is empty.
func Profile(path string, run func() error) error {
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return run()
}
