package exec

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// Rows is the input of an operator that reads the index: the rows of some segments that pass a filter.
type Rows struct {
	Segments []*segment.Segment
	// Deleted is nil, or has the deletion vector of each segment of a ReplacingMergeTree.
	Deleted []*roaring.Bitmap
	Filter  Filter
	// FilterKey identifies the filter. Operators with equal keys share their rollups.
	FilterKey string
}

// Filter is the conditions that a row must all satisfy.
type Filter struct {
	Predicates []Predicate
	Circles    []Circle
}

func (r *Rows) String() string {
	return fmt.Sprintf("%d segments, %d predicates", len(r.Segments), len(r.Filter.Predicates)+len(r.Filter.Circles))
}

// CountMaxBlockRows returns the largest number of rows that the segments have in one block, before the filter.
func (r *Rows) CountMaxBlockRows() (maxCount int64) {
	var counts []int64
	for _, s := range r.Segments {
		for _, group := range s.RowGroups {
			// A damaged row group fails the execution, whatever is planned for it.
			if s.Verify(group) != nil {
				continue
			}
			counts = append(counts, make([]int64, max(group.EndBlock()-len(counts), 0))...)
			for block := group.FirstBlock; block < group.EndBlock(); block++ {
				start, end := group.GetBlockRows(block)
				counts[block] += int64(end - start)
				maxCount = max(maxCount, counts[block])
			}
		}
	}
	return maxCount
}

// groupScan is the part of [Rows] that lies in one row group.
type groupScan struct {
	segment *segment.Segment
	group   *segment.RowGroup
	filter  groupFilter
	// sortedRange, if it is not nil, bounds the column by which each block is sorted. It is found by binary search.
	sortedRange *storedRange
	// column is the column that the operator reads, if any.
	column *segment.Column
	// hasDeletions is true if filter applies a deletion vector.
	hasDeletions bool
	// valueIDs numbers the values of column, for the operators that need that.
	valueIDs valueIDs
	// steps holds the filter of each step of a sequence.
	steps []groupFilter
}

// groupFilter is a [Filter] in terms of one row group.
type groupFilter struct {
	columns []columnFilter
	circles []circleFilter
	// matchesNothing is true if the ranges of the columns rule out every row.
	matchesNothing bool
}

// bind verifies the arrays that the rows need, and returns a scan of each row group that may have one.
// If column is not nil, the rows in which it is null are left out.
func (x *Execution) bind(ctx context.Context, rows *Rows, column *segment.ColumnSpec, steps ...Filter) ([]*groupScan, error) {
	filter := rows.Filter
	if column != nil {
		filter.Predicates = append(slices.Clip(filter.Predicates), Predicate{Column: *column, MatchesNull: true, IsNegated: true})
	}
	var scans []*groupScan
	var deletions [][]uint64
	for i, s := range rows.Segments {
		var deleted []uint64
		if rows.Deleted != nil && !rows.Deleted[i].IsEmpty() {
			deleted = make([]uint64, s.CountPartRows()/64+1)
			rows.Deleted[i].WriteDenseTo(deleted)
			x.charge(8 * int64(len(deleted)))
		}
		for _, group := range s.RowGroups {
			scans, deletions = append(scans, &groupScan{segment: s, group: group}), append(deletions, deleted)
		}
	}
	errs := make([]error, len(scans))
	err := x.runInParallel(ctx, len(scans), func(_ *worker, i int) { errs[i] = scans[i].bind(filter, column, steps, deletions[i]) })
	return slices.DeleteFunc(scans, func(s *groupScan) bool { return s.filter.matchesNothing }), errors.Join(errors.Join(errs...), err)
}

func (s *groupScan) bind(filter Filter, column *segment.ColumnSpec, steps []Filter, deleted []uint64) (err error) {
	if s.filter, err = s.bindFilter(filter); err != nil || s.filter.matchesNothing {
		return err
	}
	s.filter.columns = slices.DeleteFunc(s.filter.columns, func(f columnFilter) bool {
		if !s.segment.IsSorted || f.column != s.group.Columns[0] || len(f.ranges) > 1 || s.sortedRange != nil {
			return false
		}
		s.sortedRange = &f.ranges[0]
		return true
	})
	if s.hasDeletions = deleted != nil; s.hasDeletions {
		positions := s.getColumn(segment.PositionColumn)
		s.filter.columns = append(s.filter.columns,
			columnFilter{column: positions, table: deleted, tableShift: uint64(positions.Base), isExclusion: true})
	}
	used := []*segment.Column{nil}
	if column != nil {
		s.column = s.getColumn(*column)
		used[0] = s.column
	}
	if s.hasDeletions {
		used = append(used, s.getColumn(segment.PositionColumn))
	}
	s.steps = make([]groupFilter, len(steps))
	for i, step := range steps {
		if s.steps[i], err = s.bindFilter(step); err != nil {
			return err
		}
	}
	return s.segment.Verify(s.group, used...)
}

func (s *groupScan) getColumn(spec segment.ColumnSpec) *segment.Column {
	return s.group.Columns[s.segment.FindColumn(spec)]
}

// bindFilter leaves out the predicates that every row satisfies, and verifies the columns of the rest.
func (s *groupScan) bindFilter(filter Filter) (bound groupFilter, _ error) {
	var used []*segment.Column
	for _, predicate := range filter.Predicates {
		column := s.getColumn(predicate.Column)
		if predicate.Column.Encoding == segment.Text {
			if err := s.segment.Verify(s.group, column); err != nil {
				return bound, err
			}
		}
		switch ranges := predicate.findStoredRanges(column); {
		case len(ranges) == 0:
			return groupFilter{matchesNothing: true}, nil
		case ranges[0] != storedRange{0, column.MaxStored}:
			bound.columns, used = append(bound.columns, newColumnFilter(column, ranges, s.group.RowCount)), append(used, column)
		}
	}
	for _, circle := range filter.Circles {
		f := circleFilter{circle, s.getColumn(circle.Latitude), s.getColumn(circle.Longitude)}
		bound.circles, used = append(bound.circles, f), append(used, f.latitudes, f.longitudes)
	}
	return bound, s.segment.Verify(s.group, used...)
}

// batchSize is the number of rows that go through a filter together. Their values fit the first-level cache.
const batchSize = 4096

// batch is a run of rows of one block, and which of them are selected.
type batch struct {
	start, end int
	// mask has a bit for each row of the run. It is nil if all are selected.
	mask []uint64

	maskBuffer, spareMask [batchSize / 64]uint64
	offsetBuffer          [batchSize]uint16
	valueBuffer           [batchSize]uint64
	widened               [batchSize]int64
}

// forEachBatch calls visit for each batch of block that has a selected row.
func (s *groupScan) forEachBatch(w *worker, block int, visit func(b *batch)) {
	start, end := s.group.GetBlockRows(block)
	if r := s.sortedRange; r != nil && start < end {
		sorted, first := s.group.Columns[0], start
		start = first + sort.Search(end-first, func(i int) bool { return sorted.GetStoredAt(first+i) >= r.low })
		end = start + sort.Search(end-start, func(i int) bool { return sorted.GetStoredAt(start+i) > r.high })
	}
	for b := &w.batch; start < end; start += batchSize {
		b.start, b.end, b.mask = start, min(start+batchSize, end), nil
		if len(s.filter.columns)+len(s.filter.circles) > 0 {
			if b.mask = b.maskBuffer[:(b.end-b.start+63)/64]; !s.filter.match(b, b.mask) {
				continue
			}
		}
		visit(b)
	}
}

// match sets the bits of mask for the rows of b that pass the filter, and reports whether any does.
func (f *groupFilter) match(b *batch, mask []uint64) bool {
	if f.matchesNothing {
		clear(mask)
		return false
	}
	if len(f.columns) == 0 {
		for i := range mask {
			mask[i] = ^uint64(0) >> max(64*(i+1)-(b.end-b.start), 0)
		}
	}
	for i := range f.columns {
		if i == 0 {
			f.columns[i].match(mask, b.start, b.end)
		} else {
			f.columns[i].match(b.spareMask[:len(mask)], b.start, b.end)
			for j := range mask {
				mask[j] &= b.spareMask[j]
			}
		}
		if isZero(mask) {
			return false
		}
	}
	for _, circle := range f.circles {
		for i := range mask {
			for word := mask[i]; word != 0; word &= word - 1 {
				if bit := bits.TrailingZeros64(word); !circle.contains(b.start + 64*i + bit) {
					mask[i] &^= 1 << bit
				}
			}
		}
	}
	return !isZero(mask)
}

func isZero(mask []uint64) bool {
	return !slices.ContainsFunc(mask, func(word uint64) bool { return word != 0 })
}

// getOffsets returns the client offsets of the selected rows.
func (b *batch) getOffsets(group *segment.RowGroup) []uint16 {
	offsets := group.Offsets()[b.start:b.end]
	if b.mask == nil {
		return offsets
	}
	return compact(&b.offsetBuffer, offsets, b.mask)
}

// getStored returns the stored values of the selected rows. The size of T must be the column's width.
func (b *batch) getStored[T segment.Stored](column *segment.Column) []T {
	values := column.GetStored[T]()[b.start:b.end]
	if b.mask == nil {
		return values
	}
	return compact((*[batchSize]T)(reinterpret[T](b.valueBuffer[:])), values, b.mask)
}

// getWidened returns base plus the stored value of each selected row.
func (b *batch) getWidened(column *segment.Column, base int64) []int64 {
	switch column.Width {
	case 1:
		return b.widen(b.getStored[uint8](column), base)
	case 2:
		return b.widen(b.getStored[uint16](column), base)
	case 4:
		return b.widen(b.getStored[uint32](column), base)
	}
	return b.widen(b.getStored[uint64](column), base)
}

func (b *batch) widen[T segment.Stored](values []T, base int64) []int64 {
	widen(b.widened[:], values, base)
	return b.widened[:len(values)]
}
