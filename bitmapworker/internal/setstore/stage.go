package setstore

import (
	"cmp"
	"context"
	"fmt"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"
)

// PendingSet is clients that are to become a durable set.
type PendingSet struct {
	Clients *roaring.Bitmap
	// SimilarSetID may name a durable set that has nearly the same clients.
	SimilarSetID uuid.UUID
}

// Stage writes pendingSets as durable sets, in one insert. The caller must record them with audience.record_set, in the
// transaction that first uses them. If that never commits, [Store.DeleteOrphanChunks] deletes them.
func (s *Store) Stage(ctx context.Context, pendingSets ...PendingSet) ([]Set, error) {
	staged := make([]Set, len(pendingSets))
	keyed := make([]keyedChunk, len(pendingSets))
	for i, pending := range pendingSets {
		content, baseSetID, err := s.encodeDelta(ctx, pending)
		if err != nil {
			return nil, err
		}
		bytes := int64(content.GetSerializedSizeInBytes()) + checksumSize
		staged[i] = Set{ID: uuid.NewV7(), Summary: Summary{BaseSetID: baseSetID}, ChunkCount: 1, Bytes: bytes, Durable: true}
		keyed[i] = keyedChunk{chunkKey{staged[i].ID, 0}, Bitmap{content}}
	}
	if _, err := s.insert(ctx, true, keyed); err != nil {
		return nil, fmt.Errorf("store sets: %w", err)
	}
	for i, p := range keyed {
		s.cacheChunk(p.chunkKey, p.Chunk)
		s.cacheSet(&staged[i])
	}
	return staged, nil
}

// encodeDelta returns the bitmap to store for pending: its XOR with a base set if that is at least 8 times smaller, so
// that suppressing one client does not rewrite every audience. A base set is never a delta, so a set has at most two
// chunks.
func (s *Store) encodeDelta(ctx context.Context, pending PendingSet) (content *roaring.Bitmap, baseSetID uuid.UUID, err error) {
	const minBytes, minSizeRatio, bytesPerClient = 4096, 8, 2
	bytes := pending.Clients.GetSerializedSizeInBytes()
	if pending.SimilarSetID == uuid.Nil() || bytes < minBytes {
		return pending.Clients, uuid.Nil(), nil
	}
	similar, err := s.Get(ctx, pending.SimilarSetID)
	if err != nil {
		return nil, uuid.Nil(), err
	}
	baseSetID = cmp.Or(similar.Summary.BaseSetID, similar.ID)
	base, err := s.LoadBitmapByID(ctx, baseSetID)
	if err != nil {
		return nil, uuid.Nil(), err
	}
	differenceCount := base.GetCardinality() + pending.Clients.GetCardinality() - 2*base.AndCardinality(pending.Clients)
	if differenceCount*bytesPerClient*minSizeRatio > bytes {
		return pending.Clients, uuid.Nil(), nil
	}
	return roaring.Xor(base, pending.Clients), baseSetID, nil
}
