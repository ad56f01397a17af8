// Package sample selects clients pseudo-randomly, for splits and samples.
//
// A client's sample hash is the high 32 bits of ClickHouse's sipHash64 of the salt, a colon and the id. It depends on
// nothing else, so a client never changes group, and a query can reproduce it. Hashes are stored by [Block].
package sample

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

const blockBits = 20

// Block is the client numbers from First to Last under one salt.
type Block struct {
	Salt  string `json:"salt"`
	First uint32 `json:"first"`
	Last  uint32 `json:"last"`
}

// ListBlocks returns the blocks that contain clients. The last ends at their maximum, as later numbers may not be
// committed yet.
func ListBlocks(salt string, clients *roaring.Bitmap) (blocks []Block) {
	for iterator := clients.Iterator(); iterator.HasNext(); {
		first := iterator.Next() >> blockBits << blockBits
		last := min(first|(1<<blockBits-1), clients.Maximum())
		blocks = append(blocks, Block{salt, first, last})
		if iterator.AdvanceIfNeeded(last); iterator.HasNext() && iterator.PeekNext() == last {
			iterator.Next()
		}
	}
	return blocks
}

// Hashes are the sample hashes of a block, indexed by client number minus First.
type Hashes []uint32

// AppendBinary implements setstore.Chunk.
func (h Hashes) AppendBinary(to []byte) ([]byte, error) {
	return binary.Append(to, binary.LittleEndian, []uint32(h))
}

// Size implements setstore.Chunk.
func (h Hashes) Size() int { return 4 * len(h) }

// DecodeHashes is the inverse of [Hashes.AppendBinary].
func DecodeHashes(encoded []byte) (Hashes, error) {
	if len(encoded)%4 != 0 {
		return nil, fmt.Errorf("decode sample hashes: length %d is not a multiple of 4 bytes", len(encoded))
	}
	hashes := make([]uint32, len(encoded)/4)
	_, err := binary.Decode(encoded, binary.LittleEndian, hashes)
	return hashes, err
}

// ComputeHashes computes the block's hashes in ClickHouse.
func (b Block) ComputeHashes(ctx context.Context, store *clickhouse.Store) (Hashes, error) {
	var (
		params              clickhouse.Params
		numbers, hashColumn proto.ColUInt32
		hashes              = make(Hashes, b.Last-b.First+1)
	)
	query := fmt.Sprintf("select number, toUInt32(bitShiftRight(sipHash64(concat(%s, ':', id)), 32)) from %s where number between %d and %d",
		params.Text(b.Salt), store.Table("client"), b.First, b.Last)
	return hashes, store.Do(ctx, ch.Query{
		Body: query, Parameters: params, Result: proto.Results{{Data: &numbers}, {Data: &hashColumn}},
		OnResult: func(context.Context, proto.Block) error {
			for row, number := range numbers {
				hashes[number-b.First] = hashColumn[row]
			}
			return nil
		},
	})
}

// Pick returns the subset of clients that spec selects. load returns the hashes of a block, by its index in
// [ListBlocks].
func Pick(spec *plan.Sample, clients *roaring.Bitmap, load func(block int) (Hashes, error)) (picked *roaring.Bitmap, err error) {
	all := iterateHashes(clients, load, &err)
	var selected setstore.Collector
	if spec.Size == 0 {
		for client, hash := range all {
			if bucket := uint64(hash) * plan.SplitBuckets >> 32; bucket-spec.From < spec.To-spec.From {
				selected.AddOne(client)
			}
		}
		return selected.Bitmap(), err
	}

	// A histogram of the high 16 bits finds the bucket in which the sample ends, so only that bucket is sorted.
	counts := make([]uint64, 1<<16)
	for _, hash := range all {
		counts[hash>>16]++
	}
	boundary, remainingCount := 0, spec.Size
	for ; boundary < len(counts) && counts[boundary] < remainingCount; boundary++ {
		remainingCount -= counts[boundary]
	}
	var boundaryEntries []uint64
	for client, hash := range all {
		if int(hash>>16) < boundary {
			selected.AddOne(client)
		} else if int(hash>>16) == boundary {
			boundaryEntries = append(boundaryEntries, uint64(hash)<<32|uint64(client))
		}
	}
	slices.Sort(boundaryEntries)
	for _, entry := range boundaryEntries[:min(remainingCount, uint64(len(boundaryEntries)))] {
		selected.AddOne(uint32(entry))
	}
	return selected.Bitmap(), err
}

// iterateHashes yields each client with its hash, and stops at a block that cannot be loaded.
func iterateHashes(clients *roaring.Bitmap, load func(block int) (Hashes, error), loadErr *error) iter.Seq2[uint32, uint32] {
	return func(yield func(client, hash uint32) bool) {
		var hashes Hashes
		block, high := -1, ^uint32(0)
		buffer := make([]uint32, 4096)
		for iterator := clients.ManyIterator(); *loadErr == nil; {
			n := iterator.NextMany(buffer)
			if n == 0 {
				return
			}
			for _, client := range buffer[:n] {
				if client>>blockBits != high {
					block, high = block+1, client>>blockBits
					if hashes, *loadErr = load(block); *loadErr != nil {
						return
					}
				}
				if !yield(client, hashes[client&(1<<blockBits-1)]) {
					return
				}
			}
		}
	}
}
