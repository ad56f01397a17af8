package client

import (
	"github.com/RoaringBitmap/roaring/v2"
)

// GetRange returns the clients whose 0-based rank is in [skip, skip+count).
func GetRange(clients *roaring.Bitmap, skip, count uint64) *roaring.Bitmap {
	within := roaring.New()
	if end := min(skip+count, clients.GetCardinality()); skip < end {
		// Both ranks are within the set.
		first, _ := clients.Select(uint32(skip))
		last, _ := clients.Select(uint32(end - 1))
		within.AddRange(uint64(first), uint64(last)+1)
	}
	return roaring.And(clients, within)
}

// GetPage returns the first count clients whose number is at least start, and the start of the next page, or nil on
// the last page. Unlike a rank, a client number remains a valid cursor when the set changes.
func GetPage(clients *roaring.Bitmap, start uint32, count uint64) (page *roaring.Bitmap, next *uint32) {
	page = GetRange(clients, clients.CardinalityInRange(0, uint64(start)), count)
	if !page.IsEmpty() && page.Maximum() < clients.Maximum() {
		next = new(page.Maximum() + 1)
	}
	return page, next
}
