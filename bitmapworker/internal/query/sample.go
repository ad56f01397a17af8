package query

import (
	"context"
	"time"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/sample"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// SampleHashesType is the type of the task that computes the sample hashes of a block of clients.
const SampleHashesType = "audience.lots"

// SampleHashesParams ask for the sample hashes of a block of clients.
type SampleHashesParams struct {
	sample.Block

	LostIDs []uuid.UUID `json:"lost,omitempty"`
}

// resolveSample returns the clients that a split or a sample picks from population.
func (ev *evaluation) resolveSample(ctx context.Context, definition *plan.Sample, population exec.Operator) (*resolvedSet, error) {
	if err := ev.beginExecution(ctx); err != nil {
		return nil, err
	}
	candidates, err := ev.execution.Materialize(ctx, population)
	set := &resolvedSet{SetInput: planner.SetInput{Method: planner.ByIndex, Bitmaps: []*roaring.Bitmap{candidates}}}
	if err != nil || definition.Size > 0 && candidates.GetCardinality() <= definition.Size {
		return set, err
	}

	blocks := sample.ListBlocks(definition.Salt, candidates)
	keys := make([]string, len(blocks))
	for i, block := range blocks {
		keys[i] = plan.Key(SampleHashesType, block)
	}
	found, err := ev.Resolver.Find(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for i, resolution := range found {
		if set.TaskMs += resolution.TaskMs; resolution.Set == nil {
			set.parents = append(set.parents, resolver.NewParent(SampleHashesType, SampleHashesParams{blocks[i], resolution.LostIDs}))
		}
	}
	if set.parents != nil {
		set.Method, set.Reason = planner.ByIndexAndScan, "some of its clients' hashes were not computed yet"
		return set, nil
	}
	set.Bitmaps[0], err = sample.Pick(definition, candidates, func(block int) (sample.Hashes, error) {
		hashes, err := ev.Sets.Load(ctx, found[block].Set, sample.DecodeHashes, 0)
		return hashes[0], err
	})
	return set, err
}

// ComputeSampleHashes is the task that computes the sample hashes of a block of clients.
func (e *Engine) ComputeSampleHashes(ctx context.Context, _ *task.Task, p *SampleHashesParams) (*resolver.BuildResult, error) {
	started, key := time.Now(), plan.Key(SampleHashesType, p.Block)
	if err := dictionary.Verify(ctx, e.Store); err != nil {
		return nil, err
	}
	hashes, err := p.ComputeHashes(ctx, e.Store)
	if err != nil {
		return nil, err
	}
	set, err := e.Sets.Put(ctx, setstore.Entry{Set: setstore.Set{Key: key}}, hashes)
	if err != nil {
		return nil, err
	}
	return resolver.NewBuildResult(key, set, started), nil
}
