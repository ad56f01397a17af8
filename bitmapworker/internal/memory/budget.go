// Package memory divides a runner's memory between its work and its cache.
//
// There is one [Budget] for each runner. Work that needs a large buffer calls [Budget.Reserve] first, and
// structures that grow by themselves, such as the client dictionary, are registered with [Budget.Track]. The
// cache has whatever those leave, and evicts its least recently used entries to stay within that.
package memory

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
)

// entryOverhead is the estimated size in bytes of the cache's bookkeeping for one entry.
const entryOverhead = 200

// Budget bounds the sum of reservations, tracked structures and cached values. It is safe for concurrent use.
type Budget struct {
	limit int64
	// reservable holds the half of limit that reservations may take together.
	reservable *semaphore.Weighted

	mu            sync.Mutex
	reservedBytes int64
	trackers      []func() int64
	cache         *simplelru.LRU[any, entry]
	cachedBytes   int64
}

type entry struct {
	value any
	bytes int64
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64) *Budget {
	b := &Budget{limit: limit, reservable: semaphore.NewWeighted(limit / 2)}
	// NewLRU fails only for a size that is not positive.
	b.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ any, evicted entry) { b.cachedBytes -= evicted.bytes })
	return b
}

// Limit returns the size of the budget in bytes.
func (b *Budget) Limit() int64 { return b.limit }

// Reserve waits until other reservations leave room for bytes, and shrinks the cache by that much. Work that needs more
// than half of the budget runs alone. The caller must not reserve again before it calls release, or it may deadlock.
func (b *Budget) Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	weight := min(bytes, b.limit/2)
	if err := b.reservable.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	refund := b.Charge(bytes)
	return func() {
		refund()
		b.reservable.Release(weight)
	}, nil
}

// Charge is [Budget.Reserve] without the wait, for small and short-lived allocations that must not queue behind a build.
func (b *Budget) Charge(bytes int64) (release func()) {
	adjust := func(delta int64) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reservedBytes += delta
		b.evictLocked()
	}
	adjust(bytes)
	return func() { adjust(-bytes) }
}

// Track counts the current result of getBytes against the budget from now on. getBytes must not block.
func (b *Budget) Track(getBytes func() int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.trackers = append(b.trackers, getBytes)
}

// Trim evicts from the cache at once. A tracked structure calls it when it has grown.
func (b *Budget) Trim() { b.Charge(0) }

// Get returns the value that is cached under key, which must be comparable and of a type that its package keeps private.
func (b *Budget) Get[V any](key any) (value V, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	found, _ := b.cache.Get(key)
	value, ok = found.value.(V)
	return value, ok
}

// Put caches a value of the given size in bytes. The value is shared from then on, and must not change.
func (b *Budget) Put(key, value any, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cache.Remove(key)
	b.cache.Add(key, entry{value, bytes + entryOverhead})
	b.cachedBytes += bytes + entryOverhead
	b.evictLocked()
}

// ClearCache evicts every cached value.
func (b *Budget) ClearCache() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cache.Purge()
}

// CachedBytes returns the size of the cached values.
func (b *Budget) CachedBytes() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cachedBytes
}

func (b *Budget) evictLocked() {
	available := b.limit - b.reservedBytes
	for _, getBytes := range b.trackers {
		available -= getBytes()
	}
	for b.cachedBytes > max(available, 0) {
		b.cache.RemoveOldest()
	}
}
