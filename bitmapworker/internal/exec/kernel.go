package exec

import (
	"math/bits"
	"unsafe"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// The kernels are the loops that run once for each row or client.
// A mask has one bit for each value, starting with the lowest bit of its first word.

// matchRangeScalar sets the bit of each value from low to low + span. The subtraction wraps, so one comparison tests both ends.
func matchRangeScalar[T segment.Stored](mask []uint64, values []T, low, span T) {
	for word := 0; len(values) > 0; word++ {
		count := min(len(values), 64)
		var outside uint64
		for _, value := range values[:count] {
			_, borrow := bits.Sub64(uint64(span), uint64(value-low), 0)
			outside, _ = bits.Add64(outside, outside, borrow)
		}
		mask[word] |= bits.Reverse64(^outside << (64 - count))
		values = values[count:]
	}
}

// matchTable sets the bit of each value for which bit shift + value of table is set, or with isExclusion is not.
func matchTable[T segment.Stored](mask []uint64, values []T, table []uint64, shift uint64, isExclusion bool) {
	for word := 0; len(values) > 0; word++ {
		count := min(len(values), 64)
		var matches uint64
		for _, value := range values[:count] {
			index := shift + uint64(value)
			matches = matches<<1 | table[index/64]>>(index%64)&1
		}
		if isExclusion {
			matches = ^matches
		}
		mask[word] = bits.Reverse64(matches << (64 - count))
		values = values[count:]
	}
}

// compact copies the values whose bits are set in mask to the start of selected, and returns those.
func compact[T segment.Stored](selected *[batchSize]T, values []T, mask []uint64) []T {
	count := uint(0)
	for i, word := range mask {
		for rest := values[i*64:]; word != 0; word &= word - 1 {
			selected[count%batchSize] = rest[bits.TrailingZeros64(word)]
			count++
		}
	}
	return selected[:count]
}

// The kernels below visit the rows whose bits are set in mask, or all rows if mask is nil.

func markPresent(present *bitset.Block, offsets []uint16, mask []uint64) {
	if mask == nil {
		for _, offset := range offsets {
			present.Set(offset)
		}
	}
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			present.Set(offsets[i*64+bits.TrailingZeros64(word)])
		}
	}
}

func accumulateCount(counts *accumulator, offsets []uint16, mask []uint64) {
	if mask == nil {
		for _, offset := range offsets {
			counts[offset]++
		}
	}
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			counts[offsets[i*64+bits.TrailingZeros64(word)]]++
		}
	}
}

func accumulateSum[T segment.Stored](sums *accumulator, offsets []uint16, values []T, mask []uint64, base int64) {
	if values = values[:len(offsets)]; mask == nil {
		for row, offset := range offsets {
			sums[offset] += base + int64(values[row])
		}
	}
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			row := i*64 + bits.TrailingZeros64(word)
			sums[offsets[row]] += base + int64(values[row])
		}
	}
}

// accumulateMax keeps the greatest of sign times each value. With sign -1, that is the negated minimum.
func accumulateMax[T segment.Stored](maximums *accumulator, offsets []uint16, values []T, mask []uint64, base, sign int64) {
	if values = values[:len(offsets)]; mask == nil {
		for row, offset := range offsets {
			maximums[offset] = max(maximums[offset], sign*(base+int64(values[row])))
		}
	}
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			row := i*64 + bits.TrailingZeros64(word)
			maximums[offsets[row]] = max(maximums[offsets[row]], sign*(base+int64(values[row])))
		}
	}
}

func widen[T segment.Stored](widened []int64, values []T, base int64) {
	widened = widened[:len(values)]
	for i, value := range values {
		widened[i] = base + int64(value)
	}
}

// reinterpret returns the memory of values as elements of another type. To must not be wider than From.
func reinterpret[To, From segment.Stored | int32 | int64](values []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), len(values))
}
