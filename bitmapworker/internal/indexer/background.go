package indexer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

const (
	// pollInterval is how often Run asks Postgres for work, and so how soon the index follows an erasure.
	pollInterval = 5 * time.Second
	// A background build starts when no scan has run on this runner for quietPeriod, or after maxYield at the latest.
	quietPeriod = 250 * time.Millisecond
	maxYield    = 10 * time.Second
)

// Run maintains the index in the background until ctx ends. No answer depends on it.
func (ix *Indexer) Run(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for isFirst := true; ; {
		if err := ix.maintainAll(ctx, isFirst); err == nil {
			isFirst = false
		} else if ctx.Err() == nil {
			ix.Logger.DebugContext(ctx, "cannot maintain the index", "error", err.Error())
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			// Waiting for the first tick leaves the CPU to the gathers that queued up during a restart.
			if err := ix.preloadDictionary(ctx); err != nil && ctx.Err() == nil {
				ix.Logger.DebugContext(ctx, "cannot load the dictionary", "error", err.Error())
			}
		case <-ix.wake:
		}
	}
}

// maintainAll maintains the sources that Postgres says are due, or with isFirst all of them, and those that gathers have touched.
func (ix *Indexer) maintainAll(ctx context.Context, isFirst bool) error {
	var registered, due []int
	err := ix.Store.PG.QueryRow(ctx, "select * from audience.list_index_work($1)", ix.RunnerName).Scan(&registered, &due)
	if err != nil {
		return fmt.Errorf("list the sources to index: %w", err)
	}
	if isFirst {
		due = registered
	}
	// A source that was registered after the query has a higher ID than all those listed.
	maxID := slices.Max(append(slices.Clip(registered), 0))
	isRemoved := func(sourceID int) bool {
		return (isFirst || sourceID < maxID) && !slices.Contains(registered, sourceID)
	}
	ix.Segments.Remove(func(s *segment.Segment) bool { return isRemoved(s.SourceID) })
	if err := ix.RemoveErased(ctx); err != nil {
		return err
	}

	ix.mu.Lock()
	var requested []int
	for _, sourceID := range slices.Sorted(maps.Keys(ix.states)) {
		if state := ix.states[sourceID]; state.requests != nil || state.isChanged || !slices.Contains(registered, sourceID) {
			requested = append(requested, sourceID)
		}
	}
	ix.mu.Unlock()
	for _, sourceID := range append(requested, slices.DeleteFunc(due, func(id int) bool { return slices.Contains(requested, id) })...) {
		// Any other failure is in the source's row of audience.index_status.
		if _, err := ix.maintain(ctx, sourceID, false, ix.yieldToScans); errors.Is(err, errSourceRemoved) {
			ix.Segments.Remove(func(s *segment.Segment) bool { return s.SourceID == sourceID })
			ix.mu.Lock()
			delete(ix.states, sourceID)
			ix.mu.Unlock()
		}
	}
	return nil
}

// preloadDictionary brings the dictionary up to date if there is any segment. An inline build would otherwise have to load
// it, which takes about a second for ten million clients.
func (ix *Indexer) preloadDictionary(ctx context.Context) error {
	if usedBytes, _ := ix.Segments.Usage(); usedBytes == 0 {
		return nil
	}
	return ix.Dictionary.Load(ctx)
}

// BeginScan makes background builds, which would compete for ClickHouse, wait until the returned function has been called.
func (ix *Indexer) BeginScan() (end func()) {
	adjust := func(delta int) {
		ix.mu.Lock()
		defer ix.mu.Unlock()
		ix.activeScans, ix.lastScan = ix.activeScans+delta, time.Now()
	}
	adjust(1)
	return func() { adjust(-1) }
}

// yieldToScans waits for a quietPeriod without scans. It also removes erased clients, which a long maintenance would delay.
func (ix *Indexer) yieldToScans(ctx context.Context) error {
	for deadline := time.Now().Add(maxYield); time.Now().Before(deadline); {
		ix.mu.Lock()
		isQuiet := ix.activeScans == 0 && time.Since(ix.lastScan) >= quietPeriod
		ix.mu.Unlock()
		if isQuiet {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(quietPeriod / 4):
		}
	}
	return ix.RemoveErased(ctx)
}
