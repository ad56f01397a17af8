package timing

import (
	"math"
	"time"
)

// GeometricMean returns the geometric mean of one or more positive values.
func GeometricMean(values []float64) float64 {
	var logSum float64
	for _, value := range values {
		logSum += math.Log(value)
	}
	return math.Exp(logSum / float64(len(values)))
}

// Milliseconds returns duration in milliseconds, with its fraction.
func Milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

// Measure calls run and returns how long it took.
func Measure(run func() error) (time.Duration, error) {
	started := time.Now()
	err := run()
	return time.Since(started), err
}
