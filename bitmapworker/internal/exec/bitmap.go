package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// NewBitmap returns the clients of a bitmap, which is not changed.
func NewBitmap(clients *roaring.Bitmap) Operator {
	if clients.IsEmpty() {
		return Empty
	}
	return &bitmap{clients: clients}
}

type bitmap struct {
	leaf
	clients *roaring.Bitmap
	// dense is a copy of clients, unless iterating over them is cheaper than making one.
	dense bitset.Dense
}

func (b *bitmap) String() string { return fmt.Sprintf("bitmap of %d", b.clients.GetCardinality()) }

func (b *bitmap) prepare(_ context.Context, x *Execution) error {
	if int(b.clients.Maximum()/bitset.BlockSize) >= x.blockCount {
		return errors.New("a stored set has clients that the dictionary has not numbered")
	}
	if b.clients.GetCardinality() > b.clients.DenseSize() {
		x.charge(int64(b.clients.DenseSize()) * 8)
		b.dense = bitset.FromBitmap(b.clients)
	}
	return nil
}

func (b *bitmap) filter(w *worker, block int, selection *bitset.Block) {
	if block < len(b.dense) {
		selection.And(&b.dense[block])
		return
	}
	members := w.acquireBlock()
	defer w.releaseBlock(members)
	*members = bitset.Block{}
	iterator := b.clients.Iterator()
	iterator.AdvanceIfNeeded(uint32(block * bitset.BlockSize))
	for iterator.HasNext() && int(iterator.PeekNext()/bitset.BlockSize) == block {
		members.Set(uint16(iterator.Next()))
	}
	selection.And(members)
}
