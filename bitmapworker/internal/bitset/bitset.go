// Package bitset holds uncompressed sets of client numbers.
//
// Client numbers are divided into blocks of [BlockSize]. The executor evaluates a rule one [Block] at a
// time, and collects the result in a [Dense]. Sets that are stored or cached are roaring bitmaps instead.
package bitset

import (
	"iter"
	"math"
	"math/bits"
	"unsafe"

	"github.com/RoaringBitmap/roaring/v2"
)

const (
	// BlockSize is the number of clients in a block. A client's offset within its block is a uint16.
	BlockSize = 1 << 16
	// BlockWords is the length of a [Block].
	BlockWords = BlockSize / 64
	// BlockBytes is the size of a [Block].
	BlockBytes = BlockSize / 8
)

// Block has one bit for each client of a block.
type Block [BlockWords]uint64

// Fill sets every bit.
func (b *Block) Fill() {
	for i := range b {
		b[i] = math.MaxUint64
	}
}

// Set sets the bit at offset.
func (b *Block) Set(offset uint16) { b[offset>>6] |= 1 << (offset & 63) }

// Clear clears the bit at offset.
func (b *Block) Clear(offset uint16) { b[offset>>6] &^= 1 << (offset & 63) }

// Contains reports whether the bit at offset is set.
func (b *Block) Contains(offset uint16) bool { return b[offset>>6]>>(offset&63)&1 != 0 }

// And clears the bits that are not set in other.
func (b *Block) And(other *Block) {
	for i := range b {
		b[i] &= other[i]
	}
}

// AndNot clears the bits that are set in other.
func (b *Block) AndNot(other *Block) {
	for i := range b {
		b[i] &^= other[i]
	}
}

// Or sets the bits that are set in other.
func (b *Block) Or(other *Block) {
	for i := range b {
		b[i] |= other[i]
	}
}

// IsEmpty reports whether no bit is set.
func (b *Block) IsEmpty() bool { return *b == Block{} }

// Count returns the number of set bits.
func (b *Block) Count() (count int) {
	for i := range b {
		count += bits.OnesCount64(b[i])
	}
	return count
}

// Offsets yields the offset of each set bit in ascending order. The loop's body may clear the bit that it is given.
func (b *Block) Offsets() iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		for i := range b {
			for word := b[i]; word != 0; word &= word - 1 {
				if !yield(uint16(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Dense has one bit for each client of consecutive blocks, starting with block 0.
type Dense []Block

// CountBlocks returns the number of blocks that hold the client numbers below end.
func CountBlocks(end int64) int { return int((end + BlockSize - 1) / BlockSize) }

// FromBitmap returns a copy of bitmap that ends with the block of its largest member.
func FromBitmap(bitmap *roaring.Bitmap) Dense {
	dense := make(Dense, CountBlocks(int64(bitmap.DenseSize())*64))
	bitmap.WriteDenseTo(dense.Words())
	return dense
}

// Words returns the same memory as one array.
func (d Dense) Words() []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(d))), len(d)*BlockWords)
}

// ToBitmap returns a compressed copy.
func (d Dense) ToBitmap() *roaring.Bitmap { return roaring.FromDense(d.Words(), true) }
