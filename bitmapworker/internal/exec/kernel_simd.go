//go:build goexperiment.simd && amd64

package exec

import (
	"math"
	"simd/archsimd"
	"unsafe"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// maxRangePasses is the most ranges that are tested one by one. For more, one pass over a bit table is faster.
const maxRangePasses = 6

// matchRange is [matchRangeScalar] with AVX2, if the processor has it.
func matchRange[T segment.Stored](mask []uint64, values []T, low, span T) {
	wordCount := 0
	if archsimd.X86.AVX2() {
		wordCount = len(values) / 64
		switch unsafe.Sizeof(low) {
		case 1:
			matchRange8(mask[:wordCount], reinterpret[uint8](values), uint8(low), uint8(span))
		case 2:
			matchRange16(mask[:wordCount], reinterpret[uint16](values), uint16(low), uint16(span))
		case 4:
			matchRange32(mask[:wordCount], reinterpret[uint32](values), uint32(low), uint32(span))
		default:
			matchRange64(mask[:wordCount], reinterpret[int64](values), int64(low), int64(span))
		}
		archsimd.ClearAVXUpperBits()
	}
	matchRangeScalar(mask[wordCount:], values[wordCount*64:], low, span)
}

// AVX2 has no unsigned comparison, so x <= span is tested as min(x, span) == x.

func matchRange8(mask []uint64, values []uint8, low, span uint8) {
	lows, spans := archsimd.BroadcastUint8x32(low), archsimd.BroadcastUint8x32(span)
	for word := range mask {
		chunk := (*[64]uint8)(values[word*64:])
		first := archsimd.LoadUint8x32Array((*[32]uint8)(chunk[:])).Sub(lows)
		second := archsimd.LoadUint8x32Array((*[32]uint8)(chunk[32:])).Sub(lows)
		mask[word] |= uint64(first.Min(spans).Equal(first).ToBits()) | uint64(second.Min(spans).Equal(second).ToBits())<<32
	}
}

// AVX2 extracts one bit for each byte, not for each uint16. These shuffles pack the results of two vectors into the bytes of one.
var (
	packIntoLowHalves  = [32]int8{0, 2, 4, 6, 8, 10, 12, 14, -1, -1, -1, -1, -1, -1, -1, -1, 0, 2, 4, 6, 8, 10, 12, 14, -1, -1, -1, -1, -1, -1, -1, -1}
	packIntoHighHalves = [32]int8{-1, -1, -1, -1, -1, -1, -1, -1, 0, 2, 4, 6, 8, 10, 12, 14, -1, -1, -1, -1, -1, -1, -1, -1, 0, 2, 4, 6, 8, 10, 12, 14}
)

func matchRange16(mask []uint64, values []uint16, low, span uint16) {
	lows, spans := archsimd.BroadcastUint16x16(low), archsimd.BroadcastUint16x16(span)
	intoLow, intoHigh := archsimd.LoadInt8x32Array(&packIntoLowHalves), archsimd.LoadInt8x32Array(&packIntoHighHalves)
	allSet := archsimd.BroadcastUint8x32(math.MaxUint8)
	for word := range mask {
		chunk, matches := (*[64]uint16)(values[word*64:]), uint64(0)
		for i := 0; i < 64; i += 32 {
			first := archsimd.LoadUint16x16Array((*[16]uint16)(chunk[i:])).Sub(lows)
			second := archsimd.LoadUint16x16Array((*[16]uint16)(chunk[i+16:])).Sub(lows)
			packed := first.Min(spans).Equal(first).ToInt16x16().ToBits().ReshapeToUint8s().PermuteOrZeroGrouped(intoLow).
				Or(second.Min(spans).Equal(second).ToInt16x16().ToBits().ReshapeToUint8s().PermuteOrZeroGrouped(intoHigh))
			matches |= uint64(packed.Equal(allSet).ToBits()) << i
		}
		// The shuffles work within 128-bit lanes, which leaves the two middle bytes of each 32 bits exchanged.
		exchanged := (matches ^ matches>>8) & 0x0000ff00_0000ff00
		mask[word] |= matches ^ exchanged ^ exchanged<<8
	}
}

func matchRange32(mask []uint64, values []uint32, low, span uint32) {
	lows, spans := archsimd.BroadcastUint32x8(low), archsimd.BroadcastUint32x8(span)
	for word := range mask {
		chunk, matches := (*[64]uint32)(values[word*64:]), uint64(0)
		for i := 0; i < 64; i += 16 {
			first := archsimd.LoadUint32x8Array((*[8]uint32)(chunk[i:])).Sub(lows)
			second := archsimd.LoadUint32x8Array((*[8]uint32)(chunk[i+8:])).Sub(lows)
			matches |= (uint64(first.Min(spans).Equal(first).ToBits()) | uint64(second.Min(spans).Equal(second).ToBits())<<8) << i
		}
		mask[word] |= matches
	}
}

// matchRange64 flips the sign bits of both sides, which turns the unsigned comparison into a signed one.
func matchRange64(mask []uint64, values []int64, low, span int64) {
	lows, spans := archsimd.BroadcastInt64x4(low^math.MinInt64), archsimd.BroadcastInt64x4(span^math.MinInt64)
	for word := range mask {
		chunk, outside := (*[64]int64)(values[word*64:]), uint64(0)
		for i := 0; i < 64; i += 8 {
			first := archsimd.LoadInt64x4Array((*[4]int64)(chunk[i:])).Sub(lows)
			second := archsimd.LoadInt64x4Array((*[4]int64)(chunk[i+4:])).Sub(lows)
			outside |= (uint64(first.Greater(spans).ToBits()) | uint64(second.Greater(spans).ToBits())<<4) << i
		}
		mask[word] |= ^outside
	}
}
