package segment

import (
	"cmp"
	"sort"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// The parts of a ReplacingMergeTree are indexed as they are, replaced rows included. Each row has a position: its
// offset in its part, plus the rows of the segment's earlier parts. A deletion vector is the set of positions that
// FINAL would leave out. It is computed from [Segment.Keys], which has a row for every position, even one with no client.

// PositionColumn is the column of positions in a segment of a ReplacingMergeTree.
var PositionColumn = newInternalColumn("position")

// KeyColumns are the columns of [Segment.Keys]. A sorting key is represented by two salted 62-bit hashes,
// so the file holds no id. All rows are in block 0, sorted by the first hash.
var KeyColumns = []ColumnSpec{
	keyHashIndex:      newInternalColumn("key_hash"),
	keyCheckIndex:     newInternalColumn("key_check"),
	keyVersionIndex:   newInternalColumn("version"),
	keyIsDeletedIndex: newInternalColumn("is_deleted"),
	keyPositionIndex:  PositionColumn,
}

const (
	keyHashIndex = iota
	keyCheckIndex
	keyVersionIndex
	keyIsDeletedIndex
	keyPositionIndex
)

func newInternalColumn(name string) ColumnSpec {
	return ColumnSpec{Column: plan.Column{Name: name}, Encoding: Internal}
}

// FindReplacedRows returns the positions in a that a row of b replaces, and those in b that a row of a replaces.
// If a and b are the same segment, inA has the rows that are replaced within it and those that mark a deletion.
// The cost is proportional to the smaller segment, times the logarithm of the ratio of their sizes.
func FindReplacedRows(a, b *Segment) (inA, inB *roaring.Bitmap, err error) {
	for _, s := range []*Segment{a, b} {
		for _, group := range s.Keys {
			if err := s.Verify(group, group.Columns...); err != nil {
				return nil, nil, err
			}
		}
	}
	inA, inB = roaring.New(), roaring.New()
	if a == b {
		inB = inA
	}
	return inA, inB, CatchFault(func() {
		for i, groupA := range a.Keys {
			others := b.Keys
			if a == b {
				others = others[i:]
				addDeletionMarkers(groupA, inA)
			}
			for _, groupB := range others {
				joinKeys(keyCursor{a, groupA, inA}, keyCursor{b, groupB, inB})
			}
		}
	})
}

func addDeletionMarkers(group *RowGroup, positions *roaring.Bitmap) {
	isDeleted := group.Columns[keyIsDeletedIndex]
	for row := 0; row < group.RowCount && (isDeleted.Base != 0 || isDeleted.MaxStored != 0); row++ {
		if isDeleted.GetValueAt(row) != 0 {
			positions.Add(uint32(group.Columns[keyPositionIndex].GetValueAt(row)))
		}
	}
}

// keyCursor is one side of a join of keys, with the set that receives its replaced positions.
type keyCursor struct {
	segment  *Segment
	group    *RowGroup
	replaced *roaring.Bitmap
}

func (c keyCursor) get(columnIndex, row int) int64 {
	return c.group.Columns[columnIndex].GetValueAt(row)
}

// findPart returns the part that has a position.
func (c keyCursor) findPart(position int64) plan.Part {
	index := 0
	for parts := c.segment.Parts; position >= parts[index].Rows; index++ {
		position -= parts[index].Rows
	}
	return c.segment.Parts[index]
}

// compareAge orders two rows with the same key as FINAL does: by version, then by part, then by position.
func compareAge(a keyCursor, rowA int, b keyCursor, rowB int) int {
	if order := cmp.Compare(a.get(keyVersionIndex, rowA), b.get(keyVersionIndex, rowB)); order != 0 {
		return order
	}
	positionA, positionB := a.get(keyPositionIndex, rowA), b.get(keyPositionIndex, rowB)
	return cmp.Or(plan.CompareParts(a.findPart(positionA), b.findPart(positionB)), cmp.Compare(positionA, positionB))
}

// joinKeys marks the older row of each pair with equal keys. It searches the larger row group for each key of the smaller.
func joinKeys(small, large keyCursor) {
	if small.group.RowCount > large.group.RowCount {
		small, large = large, small
	}
	smallHashes, largeHashes := small.group.Columns[keyHashIndex], large.group.Columns[keyHashIndex]
	for row, cursor := 0, 0; row < small.group.RowCount; row++ {
		hash := smallHashes.GetValueAt(row)
		if small.group == large.group {
			cursor = row + 1
		} else {
			cursor = gallop(largeHashes, cursor, large.group.RowCount, hash)
		}
		for other := cursor; other < large.group.RowCount && largeHashes.GetValueAt(other) == hash; other++ {
			if small.get(keyCheckIndex, row) != large.get(keyCheckIndex, other) {
				continue
			}
			if compareAge(small, row, large, other) < 0 {
				small.replaced.Add(uint32(small.get(keyPositionIndex, row)))
			} else {
				large.replaced.Add(uint32(large.get(keyPositionIndex, other)))
			}
		}
	}
}

// gallop returns the first row from start on whose value is at least target, or end. The column is sorted.
func gallop(column *Column, start, end int, target int64) int {
	step := 1
	for start+step <= end && column.GetValueAt(start+step-1) < target {
		start, step = start+step, step*2
	}
	return start + sort.Search(min(step-1, end-start), func(i int) bool { return column.GetValueAt(start+i) >= target })
}
