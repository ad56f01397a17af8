package query

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// maxConcurrentLoads is how many stored sets a gather reads from ClickHouse at once.
const maxConcurrentLoads = 6

// resolvedSet is a [planner.SetInput] before its bitmaps are loaded.
type resolvedSet struct {
	planner.SetInput
	// stored are the sets whose clients to load, and parents the tasks that compute the others.
	stored  []*setstore.Set
	parents []task.Parent
}

// add includes a set that is stored, or else the parent that will store it.
func (r *resolvedSet) add(resolution resolver.Resolution, parent func() task.Parent) {
	if r.TaskMs += resolution.TaskMs; resolution.Set != nil {
		r.stored = append(r.stored, resolution.Set)
	} else {
		r.parents = append(r.parents, parent())
	}
}

func (ev *evaluation) resolveSets(ctx context.Context, requests []planner.SetRequest) error {
	resolved := map[string]*resolvedSet{}
	for _, request := range requests {
		if resolved[request.Key] != nil {
			continue
		}
		set, err := ev.resolveSet(ctx, request)
		if err != nil {
			return err
		}
		resolved[request.Key] = set
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentLoads)
	for key, set := range resolved {
		if set.IsPending = len(set.parents) > 0; set.IsPending {
			ev.parents[key] = set.parents
		} else if set.stored != nil {
			set.Bitmaps = make([]*roaring.Bitmap, len(set.stored))
			for i, stored := range set.stored {
				group.Go(func() (err error) {
					set.Bitmaps[i], err = ev.Sets.LoadBitmap(ctx, stored)
					return err
				})
			}
		}
		ev.inputs.Sets[key] = set.SetInput
	}
	return group.Wait()
}

func (ev *evaluation) resolveSet(ctx context.Context, request planner.SetRequest) (*resolvedSet, error) {
	switch node := request.Node; {
	case node.Stored != nil:
		stored, err := ev.Sets.Get(ctx, *node.Stored)
		return &resolvedSet{SetInput: planner.SetInput{Method: planner.ByCache}, stored: []*setstore.Set{stored}}, err
	case node.List != nil:
		return ev.resolveList(ctx, node.List)
	case node.Sample != nil:
		return ev.resolveSample(ctx, node.Sample, request.Population)
	default:
		return ev.resolveScan(ctx, node)
	}
}
