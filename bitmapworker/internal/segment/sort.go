package segment

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// A sort key is a uint64 with a row's index in its low rowIndexBits, and the leading bits of the row's sort value above them.
const (
	rowIndexBits = 21
	rowIndexMask = 1<<rowIndexBits - 1
	radixBits    = 11
	// minRadixSortRows is the size from which a radix sort is faster than a comparison sort.
	minRadixSortRows = 256
)

// sortScratch holds the two arrays of a radix sort.
type sortScratch struct{ keys, spare []uint64 }

// sortRows orders rows by their client's block, and within a block by values, which are unsigned, at most maxValue, and may be nil.
// It returns a sort key for each row in that order, and the first row of each block from firstBlock on, followed by the row count.
func (s *sortScratch) sortRows(clients []uint32, values []int64, maxValue uint64) (order []uint64, firstBlock int, blockStarts []uint32) {
	if len(s.keys) < len(clients) {
		s.keys, s.spare = make([]uint64, len(clients)), make([]uint64, len(clients))
	}
	order = s.keys[:len(clients)]
	firstBlock = int(slices.Min(clients) / bitset.BlockSize)
	blockStarts = make([]uint32, int(slices.Max(clients)/bitset.BlockSize)-firstBlock+2)
	for _, client := range clients {
		blockStarts[int(client/bitset.BlockSize)-firstBlock+1]++
	}
	for i := 1; i < len(blockStarts); i++ {
		blockStarts[i] += blockStarts[i-1]
	}

	valueBits := min(bits.Len64(maxValue), 64-rowIndexBits)
	droppedBits := bits.Len64(maxValue) - valueBits
	next := slices.Clone(blockStarts)
	for row, client := range clients {
		key, position := uint64(row), &next[int(client/bitset.BlockSize)-firstBlock]
		if values != nil {
			key |= uint64(values[row]) >> droppedBits << rowIndexBits
		}
		order[*position] = key
		*position++
	}
	for i := 0; values != nil && i+1 < len(blockStarts); i++ {
		keys := order[blockStarts[i]:blockStarts[i+1]]
		radixSort(keys, s.spare[:len(keys)], valueBits)
		if droppedBits > 0 {
			sortTies(keys, values)
		}
	}
	return order, firstBlock, blockStarts
}

// radixSort sorts keys, which are in ascending order of row index, by the valueBits above that index.
func radixSort(keys, spare []uint64, valueBits int) {
	if len(keys) < minRadixSortRows || slices.IsSorted(keys) {
		slices.Sort(keys)
		return
	}
	from, to := keys, spare
	for shift := rowIndexBits; shift < rowIndexBits+valueBits; shift += radixBits {
		var next [1 << radixBits]uint32
		for _, key := range from {
			next[key>>(shift&63)%(1<<radixBits)]++
		}
		var start uint32
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, key := range from {
			position := &next[key>>(shift&63)%(1<<radixBits)]
			to[*position] = key
			*position++
		}
		from, to = to, from
	}
	copy(keys, from)
}

// sortTies orders each run of keys with equal leading bits by the rows' full values.
func sortTies(keys []uint64, values []int64) {
	for start := 0; start < len(keys); {
		end := start + 1
		for end < len(keys) && keys[end]>>rowIndexBits == keys[start]>>rowIndexBits {
			end++
		}
		if end-start > 1 {
			slices.SortFunc(keys[start:end], func(a, b uint64) int {
				return cmp.Compare(uint64(values[a&rowIndexMask]), uint64(values[b&rowIndexMask]))
			})
		}
		start = end
	}
}
