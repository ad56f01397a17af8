package indexer

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// RemoveErased deletes the segments that were read before an erasure and have a row of an erased client.
func (ix *Indexer) RemoveErased(ctx context.Context) error {
	var purgeCount int64
	if err := ix.Store.PG.QueryRow(ctx, "select purges from audience.erased").Scan(&purgeCount); err != nil {
		return fmt.Errorf("read the number of erasures: %w", err)
	}
	ix.erasureMu.Lock()
	defer ix.erasureMu.Unlock()
	if purgeCount != ix.checkedPurgeCount {
		if err := ix.Segments.RemoveUnusedDirectories(purgeCount); err != nil {
			return fmt.Errorf("delete the index of a stopped runner: %w", err)
		}
		ix.checkedPurgeCount, ix.checkedSegments = purgeCount, map[string]bool{}
	}
	lease := ix.Segments.Acquire(func(s *segment.Segment) bool { return s.PurgeCount < purgeCount && !ix.checkedSegments[s.ID] })
	defer lease.Release()
	if len(lease.Segments) == 0 {
		return nil
	}
	erased, err := ix.Dictionary.ReadErasedNumbers(ctx)
	if err != nil {
		return err
	}
	affected := slices.DeleteFunc(slices.Clone(lease.Segments), func(s *segment.Segment) bool {
		ix.checkedSegments[s.ID] = true
		return !s.ContainsAny(erased)
	})
	ix.Segments.Remove(func(s *segment.Segment) bool { return slices.Contains(affected, s) })
	return nil
}
