//go:build !(goexperiment.simd && amd64)

package exec

import "github.com/muster-engine/muster/bitmapworker/internal/segment"

// maxRangePasses is the most ranges that are tested one by one. For more, one pass over a bit table is faster.
const maxRangePasses = 1

func matchRange[T segment.Stored](mask []uint64, values []T, low, span T) {
	matchRangeScalar(mask, values, low, span)
}
