package exec

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

func checkMatchRange[T segment.Stored](t *testing.T, random *rand.Rand, count int, low, span T) {
	values, expected := make([]T, count), make([]uint64, (count+63)/64)
	for i := range values {
		// Most values are at or next to an end of the range.
		values[i] = []T{T(random.Uint64()), low - 1, low, low + span, low + span + 1}[random.IntN(5)]
		if values[i]-low <= span {
			expected[i/64] |= 1 << (i % 64)
		}
	}
	for _, match := range []func([]uint64, []T, T, T){matchRange[T], matchRangeScalar[T]} {
		actual := make([]uint64, len(expected))
		match(actual, values, low, span)
		require.Equal(t, expected, actual)
	}
}

func FuzzMatchRange(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(seed, uint16(seed*37), seed*0x9e3779b97f4a7c15, seed*0xd1b54a32d192ed03>>(seed*3))
	}
	f.Fuzz(func(t *testing.T, seed uint64, count uint16, low, span uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		checkMatchRange(t, random, int(count), uint8(low), uint8(span))
		checkMatchRange(t, random, int(count), uint16(low), uint16(span))
		checkMatchRange(t, random, int(count), uint32(low), uint32(span))
		checkMatchRange(t, random, int(count), low, span)
	})
}

func benchmarkKernels[T segment.Stored](b *testing.B) {
	values, offsets, mask, table := make([]T, batchSize), make([]uint16, batchSize), make([]uint64, batchSize/64), make([]uint64, 4)
	for i := range values {
		values[i], offsets[i] = T(rand.Uint32N(256)), uint16(rand.Uint32())
	}
	sums, selected := new(accumulator), new([batchSize]T)
	for _, kernel := range []struct {
		name string
		run  func()
	}{
		{"matchTable", func() { matchTable(mask, values, table, 0, false) }},
		{"matchRange", func() { matchRange(mask, values, 10, 50) }},
		{"compact", func() { compact(selected, values, mask) }},
		{"accumulateSum", func() { accumulateSum(sums, offsets, values, nil, 1) }},
		{"accumulateSum with a mask", func() { accumulateSum(sums, offsets, values, mask, 1) }},
		{"accumulateMax", func() { accumulateMax(sums, offsets, values, nil, 1, -1) }},
	} {
		b.Run(fmt.Sprintf("%s/%d bytes", kernel.name, unsafe.Sizeof(T(0))), func(b *testing.B) {
			for b.Loop() {
				kernel.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/batchSize, "ns/row")
		})
	}
}

func BenchmarkKernels(b *testing.B) {
	benchmarkKernels[uint8](b)
	benchmarkKernels[uint16](b)
	benchmarkKernels[uint32](b)
	benchmarkKernels[uint64](b)
}
