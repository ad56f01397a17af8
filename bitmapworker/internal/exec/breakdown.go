package exec

import (
	"context"
	"errors"
	"math"
	"math/bits"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// Breakdown counts the members of a set under each value of a column.
type Breakdown struct {
	// MemberCount is the size of the set, and WithoutValue the number of its members that have no value.
	MemberCount, WithoutValue uint64
	// Counts has the values that some member has. A member with several counts under each.
	Counts map[Value]uint64
}

// BreakDown counts the members of a set under each value that they have in rows. [Rows.IsEnumerable] must hold for column.
func (x *Execution) BreakDown(ctx context.Context, set Operator, rows Rows, column segment.ColumnSpec) (Breakdown, error) {
	scans, err := x.bind(ctx, &rows, &column)
	var values []Value
	if err == nil {
		err = segment.CatchFault(func() { values = numberValues(scans, math.MaxInt) })
	}
	if err != nil {
		return Breakdown{}, err
	} else if values == nil {
		return Breakdown{}, errors.New("the index does not enumerate the values of column " + column.Column.Name)
	}

	partials := make([]partialBreakdown, cap(x.workers))
	for i := range partials {
		partials[i].counts = make([]uint64, len(values))
	}
	err = x.run(ctx, set, func(w *worker, block int, members *bitset.Block) {
		if !members.IsEmpty() {
			partials[w.index].addBlock(w, block, members, scans)
		}
	})
	result := Breakdown{Counts: map[Value]uint64{}}
	for _, partial := range partials {
		result.MemberCount, result.WithoutValue = result.MemberCount+partial.memberCount, result.WithoutValue+partial.withoutValue
		for id, count := range partial.counts {
			if count > 0 {
				result.Counts[values[id]] += count
			}
		}
	}
	return result, err
}

// partialBreakdown is one worker's share of a [Breakdown]. counts is indexed by value id.
type partialBreakdown struct {
	memberCount, withoutValue uint64
	counts                    []uint64
}

func (p *partialBreakdown) addBlock(w *worker, block int, members *bitset.Block, scans []*groupScan) {
	withoutValue := w.acquireBlock()
	defer w.releaseBlock(withoutValue)
	*withoutValue = *members
	visit := func(offset uint16, id int64) {
		p.counts[id]++
		withoutValue.Clear(offset)
	}
	if len(p.counts) > MaxBitValues {
		forEachDistinct(w, block, members, scans, visit)
	} else {
		seen := w.acquireAccumulator()
		defer w.releaseAccumulator(seen)
		collectValueBits(w, block, scans, seen)
		for offset := range members.Offsets() {
			for ids := uint64(seen[offset]); ids != 0; ids &= ids - 1 {
				visit(offset, int64(bits.TrailingZeros64(ids)))
			}
		}
	}
	p.memberCount, p.withoutValue = p.memberCount+uint64(members.Count()), p.withoutValue+uint64(withoutValue.Count())
}
