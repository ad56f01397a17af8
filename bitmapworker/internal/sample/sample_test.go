package sample_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sample"
)

func TestPick_SelectsLowestHashesOfAllBlocks(t *testing.T) {
	getHash := func(client uint32) uint32 { return client * 2654435761 >> 12 }
	edges := rapid.SampledFrom([]uint32{0, 1<<20 - 1, 1 << 20, 3<<20 - 1})
	hashes := make(sample.Hashes, 3<<20)
	for client := range hashes {
		hashes[client] = getHash(uint32(client))
	}
	rapid.Check(t, func(t *rapid.T) {
		clients := roaring.BitmapOf(rapid.SliceOf(rapid.OneOf(edges, rapid.Uint32Max(3<<20-1))).Draw(t, "clients")...)
		size := rapid.Uint64Range(1, 20).Draw(t, "size")
		blocks := sample.ListBlocks("", clients)
		picked, err := sample.Pick(&plan.Sample{Size: size}, clients, func(i int) (sample.Hashes, error) {
			return hashes[blocks[i].First : blocks[i].Last+1], nil
		})
		require.NoError(t, err)

		expected := clients.ToArray()
		slices.SortStableFunc(expected, func(a, b uint32) int { return cmp.Compare(getHash(a), getHash(b)) })
		require.ElementsMatch(t, expected[:min(int(size), len(expected))], picked.ToArray())
	})
}
