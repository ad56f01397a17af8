package exec

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// Executor owns one [worker] for each core. Concurrent executions take turns at them block by block, so
// scratch memory does not grow with the number of gathers, and a short one does not wait for a long one.
type Executor struct {
	budget  *memory.Budget
	workers chan *worker
}

// NewExecutor returns an Executor that caches rollups in budget.
func NewExecutor(budget *memory.Budget) *Executor {
	e := &Executor{budget: budget, workers: make(chan *worker, runtime.GOMAXPROCS(0))}
	for index := range cap(e.workers) {
		e.workers <- &worker{index: index}
	}
	return e
}

// MaxGroupedRows returns the most rows that one block may have for an operator that groups them by client: a
// sequence, a breakdown, or a distinct count. The buffers of all workers then take at most an eighth of the budget.
func (e *Executor) MaxGroupedRows() int64 {
	return e.budget.Limit() / 8 / int64(cap(e.workers)) / groupedRowBytes
}

// Execution evaluates operators over the client numbers below an end. It is not safe for concurrent use.
type Execution struct {
	*Executor

	blockCount int
	prepared   map[Operator]bool
	releases   []func()
}

// Begin starts an execution over the client numbers below end. The caller must close it, and an operator must be used in only one.
func (e *Executor) Begin(end int64) *Execution {
	return &Execution{Executor: e, blockCount: bitset.CountBlocks(end), prepared: map[Operator]bool{}}
}

// Close returns the execution's memory to the budget.
func (x *Execution) Close() {
	for _, release := range x.releases {
		release()
	}
}

// End returns a number that is beyond every client that the execution covers.
func (x *Execution) End() uint64 { return uint64(x.blockCount) * bitset.BlockSize }

func (x *Execution) charge(bytes int64) { x.releases = append(x.releases, x.budget.Charge(bytes)) }

// Count returns the number of clients in a set.
func (x *Execution) Count(ctx context.Context, set Operator) (uint64, error) {
	var count atomic.Uint64
	err := x.run(ctx, set, func(_ *worker, _ int, members *bitset.Block) { count.Add(uint64(members.Count())) })
	return count.Load(), err
}

// Materialize returns the clients of a set.
func (x *Execution) Materialize(ctx context.Context, set Operator) (*roaring.Bitmap, error) {
	defer x.budget.Charge(2 * int64(x.blockCount) * bitset.BlockBytes)()
	dense := make(bitset.Dense, x.blockCount)
	err := x.run(ctx, set, func(_ *worker, block int, members *bitset.Block) { dense[block] = *members })
	return dense.ToBitmap(), err
}

// run passes the members of each block to consume, concurrently and in any order.
func (x *Execution) run(ctx context.Context, set Operator, consume func(w *worker, block int, members *bitset.Block)) error {
	if err := x.prepareTree(ctx, set); err != nil {
		return err
	}
	return x.runInParallel(ctx, x.blockCount, func(w *worker, block int) {
		selection := w.acquireBlock()
		defer w.releaseBlock(selection)
		selection.Fill()
		set.filter(w, block, selection)
		consume(w, block, selection)
	})
}

func (x *Execution) prepareTree(ctx context.Context, root Operator) error {
	if x.prepared[root] {
		return nil
	}
	for _, child := range root.Children() {
		if err := x.prepareTree(ctx, child); err != nil {
			return err
		}
	}
	x.prepared[root] = true
	return root.prepare(ctx, x)
}

// runInParallel calls work for each index below count, with a worker that no other call is using.
func (x *Execution) runInParallel(ctx context.Context, count int, work func(w *worker, index int)) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(cap(x.workers), count) {
		group.Go(func() error {
			for index := int(next.Add(1)) - 1; index < count; index = int(next.Add(1)) - 1 {
				if err := ctx.Err(); err != nil {
					return err
				}
				w := <-x.workers
				err := segment.CatchFault(func() { work(w, index) })
				w.trim()
				if x.workers <- w; err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// accumulator has one value for each client of a block.
type accumulator = [bitset.BlockSize]int64

// worker is the scratch memory of one core. The content of what it hands out is undefined.
type worker struct {
	// index is below the number of workers. It selects the worker's share of a partial result.
	index int

	freeBlocks       []*bitset.Block
	freeAccumulators []*accumulator
	batch            batch
	grouping         *grouping
}

func (w *worker) acquireBlock() *bitset.Block      { return pop(&w.freeBlocks) }
func (w *worker) releaseBlock(b *bitset.Block)     { w.freeBlocks = append(w.freeBlocks, b) }
func (w *worker) acquireAccumulator() *accumulator { return pop(&w.freeAccumulators) }
func (w *worker) releaseAccumulator(a *accumulator) {
	w.freeAccumulators = append(w.freeAccumulators, a)
}

// trim frees a grouping buffer that an unusually large block has grown.
func (w *worker) trim() {
	const maxRetainedRows = 1 << 20
	if w.grouping != nil && cap(w.grouping.arrived) > maxRetainedRows {
		w.grouping = nil
	}
}

func pop[T any](free *[]*T) *T {
	if len(*free) == 0 {
		return new(T)
	}
	last := (*free)[len(*free)-1]
	*free = (*free)[:len(*free)-1]
	return last
}
