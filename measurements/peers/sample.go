package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster-engine/muster/measurements/internal/timing"
)

// A countdown closes zero after total calls of decrement.
type countdown struct {
	total     int
	callCount atomic.Int64
	zero      chan struct{}
}

func newCountdown(total int) *countdown { return &countdown{total: total, zero: make(chan struct{})} }

func (c *countdown) decrement() {
	if c.callCount.Add(1) == int64(c.total) {
		close(c.zero)
	}
}

// sampleLatency calls measure repeatedly after a warm-up, with an idle interval before each call, and formats the percentiles.
func sampleLatency(measure func() (time.Duration, error)) (string, error) {
	const warmUp, samples, idleInterval = 20, 300, 5 * time.Millisecond
	var timings []time.Duration
	for range warmUp + samples {
		time.Sleep(idleInterval)
		elapsed, err := measure()
		if err != nil {
			return "", err
		}
		timings = append(timings, elapsed)
	}
	return formatPercentiles(timings[warmUp:]), nil
}

// sampleStarts times submit until a handler sends the time at which it started.
func sampleStarts(submit func() error, started <-chan time.Time) (string, error) {
	return sampleLatency(func() (time.Duration, error) {
		startTime := time.Now()
		if err := submit(); err != nil {
			return 0, err
		}
		return (<-started).Sub(startTime), nil
	})
}

func formatPercentiles(timings []time.Duration) string {
	ms := func(percent int) float64 { return timing.Percentile(timings, percent).Seconds() * 1000 }
	return fmt.Sprintf("p50 %.2f ms, p95 %.2f ms", ms(50), ms(95))
}
