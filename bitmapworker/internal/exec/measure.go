package exec

import (
	"context"
	"fmt"
	"math"
	"math/big"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// Measure is an integer aggregate of each client's rows: count, sum, min, max or distinct.
type Measure struct {
	Rows      Rows
	Aggregate plan.Aggregate
	// Column is nil for a count of rows. Rows in which it is null are skipped.
	Column *segment.ColumnSpec

	rollup rollup
	// isEnumerated is true for a distinct count of at most [MaxBitValues] values.
	isEnumerated bool
}

// noValue is the min or max of a client without rows.
const noValue = math.MinInt64

func (m *Measure) String() string {
	if m.Column == nil {
		return fmt.Sprintf("%s (%s)", m.Aggregate, &m.Rows)
	}
	return fmt.Sprintf("%s of %s (%s)", m.Aggregate, m.Column.Column.Name, &m.Rows)
}

func (m *Measure) isExtreme() bool { return m.Aggregate == plan.Min || m.Aggregate == plan.Max }

// getSign returns the factor between the measure and its accumulator. A minimum is accumulated as the maximum of the negated values.
func (m *Measure) getSign() int64 {
	if m.Aggregate == plan.Min {
		return -1
	}
	return 1
}

// FindMagnitudeBound returns a number that the measure's magnitude exceeds for no client. It reads only the segments' footers.
func (m *Measure) FindMagnitudeBound() *big.Int {
	bound := new(big.Int)
	for _, s := range m.Rows.Segments {
		for _, group := range s.RowGroups {
			magnitude := big.NewInt(1)
			if m.Aggregate == plan.Sum || m.isExtreme() {
				column := group.Columns[s.FindColumn(*m.Column)]
				highest := column.Base + int64(column.MaxStored)
				magnitude.SetInt64(max(column.Base, -column.Base, highest, -highest))
			}
			if !m.isExtreme() {
				bound.Add(bound, magnitude.Mul(magnitude, big.NewInt(group.MaxClientRows)))
			} else if magnitude.Cmp(bound) > 0 {
				bound = magnitude
			}
		}
	}
	return bound
}

func (m *Measure) prepare(ctx context.Context, x *Execution) error {
	scans, err := x.bind(ctx, &m.Rows, m.Column)
	if err != nil {
		return err
	}
	if m.Aggregate == plan.Distinct {
		// Distinct counts do not add up, so they have no rollup.
		m.rollup.uncovered = scans
		return segment.CatchFault(func() {
			if m.isEnumerated = numberValues(scans, MaxBitValues) != nil; !m.isEnumerated && m.Column.Encoding == segment.Text {
				numberValues(scans, math.MaxInt)
			}
		})
	}
	m.rollup = x.newRollup(plan.Key(m.Aggregate, m.Column, m.Rows.FilterKey), scans, measureRollupCost, false)
	return nil
}

// blockValues is a measure's accumulated value for each client of a block. One of its fields is set.
// In narrow, math.MinInt32 stands for noValue.
type blockValues struct {
	wide   *accumulator
	narrow *[bitset.BlockSize]int32
}

// evaluate returns the measure's values for the clients in selection, using scratch if it has to compute them.
// The values of the other clients are undefined.
func (m *Measure) evaluate(w *worker, block int, selection *bitset.Block, scratch *accumulator) blockValues {
	if m.Aggregate == plan.Distinct {
		m.countDistinct(w, block, selection, scratch)
		return blockValues{wide: scratch}
	}
	if len(m.rollup.covered) == 0 {
		m.reset(scratch)
	} else {
		cached := m.rollup.getBlock(block, func() (blockValues, int64) {
			m.reset(scratch)
			m.accumulate(w, block, m.rollup.covered, scratch)
			return copyNarrowly(scratch)
		})
		if len(m.rollup.uncovered) == 0 {
			return cached
		}
		cached.copyTo(scratch)
	}
	m.accumulate(w, block, m.rollup.uncovered, scratch)
	return blockValues{wide: scratch}
}

func (m *Measure) reset(values *accumulator) {
	if !m.isExtreme() {
		clear(values[:])
		return
	}
	values[0] = noValue
	for filled := 1; filled < len(values); {
		filled += copy(values[filled:], values[:min(filled, batchSize/2)])
	}
}

func (m *Measure) accumulate(w *worker, block int, scans []*groupScan, values *accumulator) {
	for _, scan := range scans {
		scan.forEachBatch(w, block, func(b *batch) {
			switch {
			case m.Aggregate == plan.Count:
				accumulateCount(values, scan.group.Offsets()[b.start:b.end], b.mask)
			case scan.column.Width == 1:
				m.accumulateBatch[uint8](values, scan, b)
			case scan.column.Width == 2:
				m.accumulateBatch[uint16](values, scan, b)
			case scan.column.Width == 4:
				m.accumulateBatch[uint32](values, scan, b)
			default:
				m.accumulateBatch[uint64](values, scan, b)
			}
		})
	}
}

func (m *Measure) accumulateBatch[T segment.Stored](values *accumulator, scan *groupScan, b *batch) {
	offsets, stored := scan.group.Offsets()[b.start:b.end], scan.column.GetStored[T]()[b.start:b.end]
	if m.Aggregate == plan.Sum {
		accumulateSum(values, offsets, stored, b.mask, scan.column.Base)
	} else {
		accumulateMax(values, offsets, stored, b.mask, scan.column.Base, m.getSign())
	}
}

// copyNarrowly returns a copy of values, as int32 if they all fit, and its size in bytes.
func copyNarrowly(values *accumulator) (blockValues, int64) {
	narrow := new([bitset.BlockSize]int32)
	for i, value := range values[:] {
		if (value <= math.MinInt32 || value > math.MaxInt32) && value != noValue {
			return blockValues{wide: new(*values)}, 8 * bitset.BlockSize
		}
		narrow[i] = int32(max(value, math.MinInt32))
	}
	return blockValues{narrow: narrow}, 4 * bitset.BlockSize
}

func (v blockValues) copyTo(values *accumulator) {
	if v.narrow == nil {
		*values = *v.wide
		return
	}
	for i, value := range v.narrow[:] {
		widened := int64(value)
		if value == math.MinInt32 {
			widened = noValue
		}
		values[i] = widened
	}
}

// toWide returns the values as int64, in scratch if they are narrow.
func (v blockValues) toWide(scratch *accumulator) *accumulator {
	if v.narrow == nil {
		return v.wide
	}
	v.copyTo(scratch)
	return scratch
}

// keepInRanges clears the bits of selection whose values are in none of ranges. No range includes noValue.
func (v blockValues) keepInRanges(w *worker, selection *bitset.Block, ranges []Range) {
	matches := w.acquireBlock()
	defer w.releaseBlock(matches)
	*matches = bitset.Block{}
	for _, r := range ranges {
		if v.narrow == nil {
			matchSelected(matches, selection, reinterpret[uint64](v.wide[:]), uint64(r.Low), uint64(r.High-r.Low))
		} else if low, high := max(r.Low, math.MinInt32+1), min(r.High, math.MaxInt32); low <= high {
			matchSelected(matches, selection, reinterpret[uint32](v.narrow[:]), uint32(low), uint32(high-low))
		}
	}
	selection.And(matches)
}

// matchSelected is matchRange for a block. If few clients are selected, it reads only their values.
func matchSelected[T uint32 | uint64](matches, selection *bitset.Block, values []T, low, span T) {
	if selection.Count() > bitset.BlockSize/32 {
		matchRange(matches[:], values, low, span)
		return
	}
	for offset := range selection.Offsets() {
		if values[offset]-low <= span {
			matches.Set(offset)
		}
	}
}
