package publish

import (
	"context"
	"sync"
	"time"
)

// batcher merges the items of concurrent refreshes into one query, whose cost is mostly independent of their number.
type batcher[T any] struct {
	execute func(context.Context, ...T) error
	// linger, if it is not nil, delays a batch until the refreshes that are about to add to it have done so.
	linger func(context.Context)

	// flushMu serializes the queries. The next batch fills while one runs.
	flushMu sync.Mutex
	mu      sync.Mutex
	// pending is the batch that accepts items, or nil. mu guards it.
	pending *batch[T]
}

type batch[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

// add adds item to the pending batch, and returns that batch's error once it is flushed.
func (b *batcher[T]) add(ctx context.Context, item T) error {
	b.mu.Lock()
	if b.pending == nil {
		b.pending = &batch[T]{done: make(chan struct{})}
		// Cancelling this task must not fail the other tasks in the batch.
		go b.flush(context.WithoutCancel(ctx))
	}
	current := b.pending
	current.items = append(current.items, item)
	b.mu.Unlock()

	select {
	case <-current.done:
		return current.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *batcher[T]) flush(ctx context.Context) {
	const maxLinger, queryTimeout = 250 * time.Millisecond, 5 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if b.linger != nil {
		ctx, cancel := context.WithTimeout(ctx, maxLinger)
		b.linger(ctx)
		cancel()
	}
	b.flushMu.Lock()
	defer b.flushMu.Unlock()

	b.mu.Lock()
	flushed := b.pending
	b.pending = nil
	b.mu.Unlock()
	flushed.err = b.execute(ctx, flushed.items...)
	close(flushed.done)
}
