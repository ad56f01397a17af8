package setstore

import (
	"bytes"
	"context"
	"slices"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"
)

// Bitmap is a chunk that holds client numbers, in roaring's portable format.
type Bitmap struct{ Clients *roaring.Bitmap }

// AppendBinary implements [Chunk].
func (b Bitmap) AppendBinary(to []byte) ([]byte, error) {
	buffer := bytes.NewBuffer(slices.Grow(to, int(b.Clients.GetSerializedSizeInBytes())+checksumSize))
	_, err := b.Clients.WriteTo(buffer)
	return buffer.Bytes(), err
}

// Size implements [Chunk].
func (b Bitmap) Size() int { return int(b.Clients.GetSizeInBytes()) }

// DecodeBitmap is the inverse of [Bitmap.AppendBinary].
func DecodeBitmap(encoded []byte) (Bitmap, error) {
	clients := roaring.New()
	if err := clients.UnmarshalBinary(encoded); err != nil {
		return Bitmap{}, err
	}
	return Bitmap{clients}, clients.Validate()
}

// LoadBitmap returns the members of a set that is one [Bitmap]. The caller must not change them.
func (s *Store) LoadBitmap(ctx context.Context, set *Set) (*roaring.Bitmap, error) {
	chunks, err := s.Load(ctx, set, DecodeBitmap, 0)
	if err != nil || set.Summary.BaseSetID == uuid.Nil() {
		return chunks[0].Clients, err
	}
	base, err := s.LoadBitmapByID(ctx, set.Summary.BaseSetID)
	if err != nil {
		return nil, err
	}
	return roaring.Xor(base, chunks[0].Clients), nil
}

// LoadBitmapByID is [Store.Get] followed by [Store.LoadBitmap].
func (s *Store) LoadBitmapByID(ctx context.Context, id uuid.UUID) (*roaring.Bitmap, error) {
	set, err := s.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.LoadBitmap(ctx, set)
}

// Collector builds a bitmap from clients in any order, with duplicates, faster than adding them to a roaring bitmap.
// The zero value is ready for use.
type Collector struct {
	// Clients are appended to sparse until the bit array words would be smaller.
	sparse    []uint32
	words     []uint64
	maxClient uint32
}

// Reset empties the Collector.
func (c *Collector) Reset() { *c = Collector{} }

// Add adds clients. Its second argument makes it a dictionary.Consumer.
func (c *Collector) Add(clients []uint32, _ [][]int64) {
	for _, client := range clients {
		c.AddOne(client)
	}
}

// AddOne adds a client.
func (c *Collector) AddOne(client uint32) {
	if word := int(client >> 6); word < len(c.words) {
		c.words[word] |= 1 << (client & 63)
		return
	}
	c.addSparse(client)
}

func (c *Collector) addSparse(client uint32) {
	c.sparse, c.maxClient = append(c.sparse, client), max(c.maxClient, client)
	if len(c.sparse) > int(c.maxClient>>5)+1024 {
		c.convertToDense()
	}
}

func (c *Collector) convertToDense() {
	c.words = append(c.words, make([]uint64, int(c.maxClient>>6)+1-len(c.words))...)
	for _, client := range c.sparse {
		c.words[client>>6] |= 1 << (client & 63)
	}
	c.sparse = c.sparse[:0]
}

// Bitmap returns the clients, and empties the Collector.
func (c *Collector) Bitmap() *roaring.Bitmap {
	defer c.Reset()
	// Sorting costs about as much for each client as a bit array does for 2,000 numbers.
	if c.words == nil && len(c.sparse) <= int(c.maxClient>>11) {
		slices.Sort(c.sparse)
		return roaring.BitmapOf(c.sparse...)
	}
	c.convertToDense()
	return roaring.FromDense(c.words, true)
}
