package exec

import (
	"math"
	"slices"
	"sort"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// Range is the integers from Low to High, both included.
type Range struct{ Low, High int64 }

// AllValues is the range of every value that is not null.
var AllValues = Range{math.MinInt64 + 1, math.MaxInt64}

// Predicate is a condition on one column of a row.
type Predicate struct {
	Column segment.ColumnSpec
	// Ranges lists the matching values of a column that is not text. They are sorted by Low.
	Ranges []Range
	// Texts lists the matching values of a text column, unless MatchText is set.
	Texts     []string
	MatchText func(text []byte) bool
	// MatchesNull adds the rows with no value.
	MatchesNull bool
	// IsNegated selects the rows that do not match instead.
	IsNegated bool
}

// storedRange is the stored values from low to high, both included.
type storedRange struct{ low, high uint64 }

// columnFilter is a [Predicate] in terms of one row group's stored values.
type columnFilter struct {
	column *segment.Column
	// ranges are sorted, disjoint and not adjacent.
	ranges []storedRange
	// table, if it is not nil, is used instead of ranges: a row matches if bit tableShift + stored value differs from isExclusion.
	table       []uint64
	tableShift  uint64
	isExclusion bool
}

// findStoredRanges returns the stored values of column that satisfy the predicate.
func (p *Predicate) findStoredRanges(column *segment.Column) (ranges []storedRange) {
	add := func(low, high uint64) {
		if last := len(ranges) - 1; last >= 0 && low <= ranges[last].high+1 {
			ranges[last].high = max(ranges[last].high, high)
		} else {
			ranges = append(ranges, storedRange{low, high})
		}
	}
	if p.MatchesNull && column.HasNulls {
		add(0, 0)
	}
	if p.Column.Encoding == segment.Text {
		for _, index := range p.findTextIndexes(column.GetDictionary()) {
			add(uint64(index-column.Base), uint64(index-column.Base))
		}
	} else {
		lowest, highest := column.Base+int64(column.MinStored()), column.Base+int64(column.MaxStored)
		for _, r := range p.Ranges {
			if low, high := max(r.Low, lowest), min(r.High, highest); low <= high {
				add(uint64(low-column.Base), uint64(high-column.Base))
			}
		}
	}
	if p.IsNegated {
		return complement(ranges, column.MaxStored)
	}
	return ranges
}

// findTextIndexes returns the indexes of the matching values of dictionary, in ascending order.
func (p *Predicate) findTextIndexes(dictionary segment.Dictionary) (indexes []int64) {
	if p.MatchText != nil {
		for index := range dictionary.Len() {
			if p.MatchText(dictionary.Get(index)) {
				indexes = append(indexes, int64(index))
			}
		}
		return indexes
	}
	for _, text := range p.Texts {
		if index, found := dictionary.Find([]byte(text)); found {
			indexes = append(indexes, int64(index))
		}
	}
	slices.Sort(indexes)
	return indexes
}

// complement returns the values from 0 to maxStored that are in none of ranges.
func complement(ranges []storedRange, maxStored uint64) (gaps []storedRange) {
	next := uint64(0)
	for _, r := range ranges {
		if r.low > next {
			gaps = append(gaps, storedRange{next, r.low - 1})
		}
		next = r.high + 1
	}
	if next <= maxStored {
		gaps = append(gaps, storedRange{next, maxStored})
	}
	return gaps
}

// newColumnFilter chooses how to test rowCount rows against ranges: range by range, in a bit table if filling
// one costs less than the rows do, or else by binary search.
func newColumnFilter(column *segment.Column, ranges []storedRange, rowCount int) columnFilter {
	f := columnFilter{column: column, ranges: ranges}
	if len(ranges) <= maxRangePasses || column.MaxStored/64 > uint64(rowCount/8+1024) {
		return f
	}
	f.table = make([]uint64, column.MaxStored/64+1)
	for _, r := range ranges {
		for word := r.low / 64; word <= r.high/64; word++ {
			low, high := max(r.low, word*64)%64, min(r.high, word*64+63)%64
			f.table[word] |= math.MaxUint64 >> (63 - high + low) << low
		}
	}
	return f
}

// match sets a bit of mask for each row from start to end that passes, and clears the others.
func (f *columnFilter) match(mask []uint64, start, end int) {
	switch f.column.Width {
	case 1:
		f.matchValues(mask, f.column.GetStored[uint8]()[start:end])
	case 2:
		f.matchValues(mask, f.column.GetStored[uint16]()[start:end])
	case 4:
		f.matchValues(mask, f.column.GetStored[uint32]()[start:end])
	default:
		f.matchValues(mask, f.column.GetStored[uint64]()[start:end])
	}
}

func (f *columnFilter) matchValues[T segment.Stored](mask []uint64, values []T) {
	clear(mask)
	switch {
	case f.table != nil:
		matchTable(mask, values, f.table, f.tableShift, f.isExclusion)
	case len(f.ranges) <= maxRangePasses:
		for _, r := range f.ranges {
			matchRange(mask, values, T(r.low), T(r.high-r.low))
		}
	default:
		for row, value := range values {
			i := sort.Search(len(f.ranges), func(i int) bool { return f.ranges[i].high >= uint64(value) })
			if i < len(f.ranges) && f.ranges[i].low <= uint64(value) {
				mask[row/64] |= 1 << (row % 64)
			}
		}
	}
}
