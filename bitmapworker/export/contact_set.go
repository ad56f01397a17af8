package export

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
)

// contactSet is the sorted 64-bit hashes of canonical contacts. A hash collision can only omit a contact from an export.
type contactSet []uint64

var contactSeed = maphash.MakeSeed()

func hashContact(address string) uint64 {
	return maphash.String(contactSeed, contact.Canonicalize(address))
}

// contains reports whether the set has any spelling of a normalized contact.
func (set contactSet) contains(contact string) bool {
	if len(set) == 0 {
		return false
	}
	_, found := slices.BinarySearch(set, hashContact(contact))
	return found
}

// readContactSet returns the contacts that clients have in any marked source. clients may be nil.
func (s *Selection) readContactSet(ctx context.Context, st *clickhouse.Store, clients *roaring.Bitmap) (set contactSet, err error) {
	if clients == nil || clients.IsEmpty() {
		return nil, nil
	}
	err = s.readContacts(ctx, st, s.AllContacts, clients, func(pair [2]string) error {
		for _, contact := range pair {
			if contact != "" {
				set = append(set, hashContact(contact))
			}
		}
		return nil
	})
	slices.Sort(set)
	return set, err
}
