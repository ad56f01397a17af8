package runner

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// The errors that [Runner.CheckHealth] wraps.
var (
	ErrClaimLoopStalled = errors.New("the runner's claim loop is stalled")
	ErrSlotsStalled     = errors.New("all of the runner's slots are stalled")
)

// progress is written by the claim loop and read by [Runner.CheckHealth].
type progress struct {
	mu         sync.Mutex
	lastStepAt time.Time // zero before Run
	fullSince  time.Time // zero while a slot is free
}

func (p *progress) recordStep(areSlotsFull bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastStepAt = time.Now()
	if areSlotsFull && p.fullSince.IsZero() {
		p.fullSince = p.lastStepAt
	}
}

func (p *progress) recordFreeSlot() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fullSince = time.Time{}
}

// CheckHealth returns an error if the claim loop has completed no step for [Config.Lease], or if every
// slot has been in use for twice as long and no handler has returned. It makes no query.
func (r *Runner) CheckHealth() error {
	r.progress.mu.Lock()
	defer r.progress.mu.Unlock()
	switch lastStepAt, fullSince := r.progress.lastStepAt, r.progress.fullSince; {
	case !lastStepAt.IsZero() && time.Since(lastStepAt) > r.config.Lease:
		return fmt.Errorf("%w: its last step was %s ago", ErrClaimLoopStalled, time.Since(lastStepAt).Round(time.Second))
	case !fullSince.IsZero() && time.Since(fullSince) > 2*r.config.Lease:
		return fmt.Errorf("%w: none of %d handlers has returned for %s", ErrSlotsStalled, r.config.Concurrency, time.Since(fullSince).Round(time.Second))
	}
	return nil
}
