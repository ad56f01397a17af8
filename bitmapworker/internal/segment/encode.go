package segment

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// writeRowGroup sorts, encodes and writes the buffered rows.
func (b *RowBuffer) writeRowGroup() {
	defer b.truncate()
	if len(b.clients) == 0 || b.writer.err != nil {
		return
	}
	group := &RowGroup{RowCount: len(b.clients), Columns: make([]*Column, len(b.columns))}
	for i, values := range b.values {
		if b.unsupported[i] != "" {
			continue
		}
		column := new(Column)
		if b.texts[i] != nil {
			b.writeDictionary(column, b.texts[i], values)
		}
		if !subtractBase(column, values) {
			b.unsupported[i] = fmt.Sprintf("it has a value beyond ±%d in its smallest unit", int64(MaxValue))
			continue
		}
		group.Columns[i] = column
	}

	var sortValues []int64
	var maxSortValue uint64
	if b.isSorted && group.Columns[0] != nil {
		sortValues, maxSortValue = b.values[0], group.Columns[0].MaxStored
	}
	order, firstBlock, blockStarts := b.scratch.sortRows(b.clients, sortValues, maxSortValue)
	group.FirstBlock, group.BlockStarts = firstBlock, b.writer.writeExtent(blockStarts)

	offsets := permute[uint16](&b.scratch, b.clients, order)
	group.ClientOffsets, group.MaxClientRows = b.writer.writeExtent(offsets), countMaxClientRows(offsets, blockStarts)

	for i, column := range group.Columns {
		if column == nil {
			continue
		}
		switch column.Width {
		case 1:
			column.Values = b.writer.writeExtent(permute[uint8](&b.scratch, b.values[i], order))
		case 2:
			column.Values = b.writer.writeExtent(permute[uint16](&b.scratch, b.values[i], order))
		case 4:
			column.Values = b.writer.writeExtent(permute[uint32](&b.scratch, b.values[i], order))
		default:
			column.Values = b.writer.writeExtent(permute[uint64](&b.scratch, b.values[i], order))
		}
		if b.columns[i].Encoding == Integer {
			if distinct, ok := enumerate(column, b.values[i]); ok {
				column.Enumeration = b.writer.writeExtent(distinct)
			}
		}
	}
	b.rowGroups = append(b.rowGroups, group)
}

// writeDictionary writes the texts that codes use, sorted, and replaces each code with its index among them.
// A text that no row uses, such as one of an erased client, is not written.
func (b *RowBuffer) writeDictionary(column *Column, encoder *textEncoder, codes []int64) {
	indexes := make([]int32, len(encoder.values))
	var used []int32
	for _, code := range codes {
		if code != Null && indexes[code] == 0 {
			indexes[code], used = 1, append(used, int32(code))
		}
	}
	slices.SortFunc(used, func(a, b int32) int { return strings.Compare(encoder.values[a], encoder.values[b]) })
	var texts []byte
	ends := make([]uint32, len(used))
	for index, code := range used {
		texts = append(texts, encoder.values[code]...)
		indexes[code], ends[index] = int32(index), uint32(len(texts))
	}
	for row, code := range codes {
		if code != Null {
			codes[row] = int64(indexes[code])
		}
	}
	column.TextEnds, column.Texts = b.writer.writeExtent(ends), b.writer.writeExtent(texts)
}

// subtractBase chooses the column's encoding and replaces each value with its stored value.
// It reports false if a value's magnitude is [MaxValue] or more.
func subtractBase(column *Column, values []int64) bool {
	lowest, highest := int64(math.MaxInt64), int64(Null)
	for _, value := range values {
		if value == Null {
			column.HasNulls = true
		} else {
			lowest, highest = min(lowest, value), max(highest, value)
		}
	}
	if highest == Null {
		lowest, highest = 1, 0
	}
	if lowest <= -MaxValue || highest >= MaxValue {
		return false
	}
	column.Base = lowest - int64(column.MinStored())
	column.MaxStored = uint64(highest - column.Base)
	for column.Width = 1; bits.Len64(column.MaxStored) > 8*column.Width; {
		column.Width *= 2
	}
	for row, value := range values {
		values[row] = max(value, column.Base) - column.Base
	}
	return true
}

// permute returns values in the given order, truncated to T. The result is valid until the next call.
func permute[T Stored, V uint32 | int64](scratch *sortScratch, values []V, order []uint64) []T {
	permuted := castSlice[T](scratch.spare)[:len(order)]
	for i, key := range order {
		permuted[i] = T(values[key&rowIndexMask])
	}
	return permuted
}

func countMaxClientRows(offsets []uint16, blockStarts []uint32) int64 {
	counts := new([bitset.BlockSize]uint32)
	var maxCount uint32
	for i := range len(blockStarts) - 1 {
		blockOffsets := offsets[blockStarts[i]:blockStarts[i+1]]
		for _, offset := range blockOffsets {
			counts[offset]++
		}
		for _, offset := range blockOffsets {
			maxCount, counts[offset] = max(maxCount, counts[offset]), 0
		}
	}
	return int64(maxCount)
}

// enumerate returns the distinct stored values other than null, in ascending order, unless they exceed [MaxEnumerated].
func enumerate(column *Column, stored []int64) (distinct []uint64, ok bool) {
	seen := map[uint64]struct{}{}
	// recent spares most rows the map lookup. Each slot holds a value plus one.
	var recent [4 * MaxEnumerated]int64
	for _, value := range stored {
		slot := &recent[uint64(value)%uint64(len(recent))]
		if *slot == value+1 {
			continue
		}
		if *slot = value + 1; uint64(value) >= column.MinStored() {
			seen[uint64(value)] = struct{}{}
		}
		if len(seen) > MaxEnumerated {
			return nil, false
		}
	}
	return slices.Sorted(maps.Keys(seen)), true
}
