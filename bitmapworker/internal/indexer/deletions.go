package indexer

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// MaxInlineKeyLookups is the most key lookups that a gather does itself to bring deletion vectors up to date.
const MaxInlineKeyLookups = 1 << 19

// pairKey is a key of the budget's cache. Its value is a replacedRows.
type pairKey struct{ first, second string }

// replacedRows is the result of [segment.FindReplacedRows].
type replacedRows struct{ inFirst, inSecond *roaring.Bitmap }

// FindDeletions returns the deletion vector of each of segments, which together cover a ReplacingMergeTree.
//
// A vector is the union of what each other segment replaces. Those are cached by pair, so a new part costs one lookup
// in each other segment for each of its keys. If that takes more than maxLookups, FindDeletions returns nil.
func (ix *Indexer) FindDeletions(ctx context.Context, segments []*segment.Segment, maxLookups int64) ([]*roaring.Bitmap, error) {
	replaced := make([][]*roaring.Bitmap, len(segments))
	add := func(i, j int, rows replacedRows) {
		replaced[i], replaced[j] = append(replaced[i], rows.inFirst), append(replaced[j], rows.inSecond)
	}
	var uncached [][2]int
	for i, first := range segments {
		for j, second := range segments {
			if first.ID > second.ID {
				continue
			}
			if rows, ok := ix.Budget.Get[replacedRows](pairKey{first.ID, second.ID}); ok {
				add(i, j, rows)
				continue
			}
			uncached = append(uncached, [2]int{i, j})
			maxLookups -= min(first.CountPartRows()*int64(len(second.Keys)), second.CountPartRows()*int64(len(first.Keys)))
			if maxLookups < 0 {
				return nil, nil
			}
		}
	}
	for _, pair := range uncached {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		first, second := segments[pair[0]], segments[pair[1]]
		inFirst, inSecond, err := segment.FindReplacedRows(first, second)
		if err != nil {
			return nil, err
		}
		ix.Budget.Put(pairKey{first.ID, second.ID}, replacedRows{inFirst, inSecond}, int64(inFirst.GetSizeInBytes()+inSecond.GetSizeInBytes()))
		add(pair[0], pair[1], replacedRows{inFirst, inSecond})
	}
	deletions := make([]*roaring.Bitmap, len(segments))
	for i := range segments {
		deletions[i] = roaring.FastOr(replaced[i]...)
	}
	return deletions, nil
}
