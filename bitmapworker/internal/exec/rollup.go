package exec

import (
	"crypto/sha256"
	"io"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
)

// minRollupSegmentRows is the size from which a segment goes into rollups. Smaller ones are soon merged away.
const minRollupSegmentRows = 1 << 16

// rollup caches an operator's per-client result over its large segments, block by block. It holds no threshold,
// so a rule that repeats a filter, a window and an aggregate reads one value for each client instead of the rows.
type rollup struct {
	budget *memory.Budget
	id     [sha256.Size]byte
	// covered are the scans whose rows the rollup includes. It is empty if there is no rollup. The uncovered are read every time.
	covered, uncovered []*groupScan
}

// rollupKey is a key of the budget's cache. Block -1 records that the rollup has been asked for.
type rollupKey struct {
	id    [sha256.Size]byte
	block int
}

// newRollup divides scans between a rollup and the rest. name identifies the filter and the aggregate.
// Nothing is covered if the large segments have fewer than minRowsPerBlock rows for each block, or on the first request for a
// rollup unless isAlwaysUseful: most filters are never repeated.
func (x *Execution) newRollup(name string, scans []*groupScan, minRowsPerBlock int, isAlwaysUseful bool) rollup {
	r, digest, rowCount := rollup{budget: x.budget}, sha256.New(), 0
	_, _ = io.WriteString(digest, name)
	for _, scan := range scans {
		if scan.hasDeletions || scan.segment.CountPartRows() < minRollupSegmentRows {
			r.uncovered = append(r.uncovered, scan)
			continue
		}
		_, _ = io.WriteString(digest, scan.segment.ID)
		r.covered, rowCount = append(r.covered, scan), rowCount+scan.group.RowCount
	}
	if len(r.covered) == 0 || rowCount < minRowsPerBlock*x.blockCount {
		return rollup{uncovered: scans}
	}
	digest.Sum(r.id[:0])
	if _, isRepeated := x.budget.Get[bool](rollupKey{r.id, -1}); !isRepeated && !isAlwaysUseful {
		x.budget.Put(rollupKey{r.id, -1}, true, 0)
		return rollup{uncovered: scans}
	}
	return r
}

// getBlock returns the rollup of a block, calling compute if it is not cached.
func (r *rollup) getBlock[V any](block int, compute func() (value V, bytes int64)) V {
	value, ok := r.budget.Get[V](rollupKey{r.id, block})
	if !ok {
		var bytes int64
		value, bytes = compute()
		r.budget.Put(rollupKey{r.id, block}, value, bytes)
	}
	return value
}

// Reading a block's rollup costs about as much as this many rows do.
const (
	presenceRollupCost = bitset.BlockWords
	measureRollupCost  = bitset.BlockSize / 2
)
