package dictionary

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// Page is the ids of some clients, in the order of their numbers.
type Page struct {
	// Lines holds each id followed by a line break.
	Lines []byte
	// Count is how many ids there are.
	Count int
	// ends holds where each id ends in Lines. It stays empty if they are all digits.
	ends []int
}

// IsDigits reports that no id has anything but digits, so that no format needs to escape one.
func (p *Page) IsDigits() bool { return len(p.ends) == 0 }

// All yields each id.
func (p *Page) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i, start := 0, 0; i < p.Count; i++ {
			var end int
			if p.IsDigits() {
				end = start + bytes.IndexByte(p.Lines[start:], '\n')
			} else {
				end = p.ends[i]
			}
			if !yield(p.Lines[start:end]) {
				return
			}
			start = end + 1
		}
	}
}

// ErasedIDsError reports that some clients have no id, because they were erased.
// The ids of all the others were yielded.
type ErasedIDsError struct{ Clients uint64 }

func (e *ErasedIDsError) Error() string {
	return fmt.Sprintf("%d of the clients have been erased, and have no id", e.Clients)
}

// CountErased returns how many of some clients no longer have an id.
func CountErased(ctx context.Context, store *clickhouse.Store, clients *roaring.Bitmap) (uint64, error) {
	hidden, err := readErasedNumbers(ctx, store)
	if err != nil {
		return 0, err
	}
	err = ForEachPage(ctx, store, roaring.And(clients, hidden), func(*Page) error { return nil })
	if missing, ok := errors.AsType[*ErasedIDsError](err); ok {
		return missing.Clients, nil
	}
	return 0, err
}

// ForEachID calls yield with the id of each client in a set, in the order of their
// numbers. The slice is only valid during the call.
func ForEachID(ctx context.Context, store *clickhouse.Store, clients *roaring.Bitmap, yield func(id []byte) error) error {
	return ForEachPage(ctx, store, clients, func(page *Page) error {
		for id := range page.All() {
			if err := yield(id); err != nil {
				return err
			}
		}
		return nil
	})
}

// ForEachPage is [ForEachID] by the page, which is only valid during the call. A few pages are
// read ahead, and no connection is held while yield runs, however long that takes.
func ForEachPage(ctx context.Context, store *clickhouse.Store, clients *roaring.Bitmap, yield func(*Page) error) error {
	spans := splitIntoSpans(clients)
	readerCount := min(len(spans), runtime.GOMAXPROCS(0)+1, 4)
	group, groupCtx := errgroup.WithContext(ctx)
	// The readers pass one token in a ring, which keeps the pages in order.
	yieldTokens := make([]chan struct{}, readerCount)
	for i := range yieldTokens {
		yieldTokens[i] = make(chan struct{}, 1)
	}
	missing := clients.GetCardinality()
	for first := range readerCount {
		group.Go(func() error {
			reader := pageReader{store: store, clients: clients}
			for i := first; i < len(spans); i += readerCount {
				if err := reader.read(groupCtx, spans[i]); err != nil {
					return fmt.Errorf("read client ids: %w", err)
				}
				if i > 0 {
					select {
					case <-yieldTokens[first]:
					case <-groupCtx.Done():
						return groupCtx.Err()
					}
				}
				missing -= uint64(reader.page.Count)
				if err := yield(&reader.page); err != nil {
					return err
				}
				yieldTokens[(first+1)%readerCount] <- struct{}{}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil || missing == 0 {
		return err
	}
	return diagnoseMissingIDs(ctx, store, clients, missing)
}

// span is a range of numbers, both ends included, and how many of them are requested.
type span struct {
	first, last uint32
	clientCount int
}

func (s span) width() int { return int(s.last-s.first) + 1 }

// isSparse reports whether sending the requested numbers is cheaper than receiving every id of the range.
func (s span) isSparse() bool { return s.clientCount < s.width()/32 }

// splitIntoSpans splits a set into the spans that one query each reads.
func splitIntoSpans(clients *roaring.Bitmap) (spans []span) {
	const denseWidth, minSpanClients = 1 << 19, 1 << 13
	selectRank := func(rank uint64) uint32 {
		number, _ := clients.Select(uint32(rank)) // the rank is within the set
		return number
	}
	for done, total := uint64(0), clients.GetCardinality(); done < total; {
		first := selectRank(done)
		// Each span has at least minSpanClients clients, or all those within denseWidth.
		end := max(min(done+minSpanClients, total), clients.Rank(first|(denseWidth-1)))
		spans = append(spans, span{first, selectRank(end - 1), int(end - done)})
		done = end
	}
	return spans
}
