package query

import (
	"context"
	"errors"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/indexer"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/scan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// resolveMissing answers a plan's requests, and reports whether it had any to answer. A dry run answers only those for sets.
func (ev *evaluation) resolveMissing(ctx context.Context, missing *planner.Missing) (isResolved bool, err error) {
	if ev.Plan.DryRun {
		return len(missing.Sets) > 0, ev.resolveSets(ctx, missing.Sets)
	}
	if err := ev.buildInline(ctx, missing.InlineBuilds); err != nil {
		return false, err
	}
	for _, request := range missing.Values {
		if err := ev.resolveValues(ctx, request); err != nil {
			return false, err
		}
	}
	for _, request := range missing.Deletions {
		if err := ev.resolveDeletions(ctx, request); err != nil {
			return false, err
		}
	}
	if len(missing.Emptiness) > 0 {
		err = ev.beginExecution(ctx)
	}
	for i := 0; i < len(missing.Emptiness) && err == nil; i++ {
		var size uint64
		size, err = ev.execution.Count(ctx, missing.Emptiness[i].Operator)
		ev.inputs.IsEmpty[missing.Emptiness[i].Group] = size == 0
	}
	if err != nil {
		return false, err
	}
	return missing.HasRequests(), ev.resolveSets(ctx, missing.Sets)
}

// buildInline builds the segments that requests ask for, with one read of each source.
// If a build fails for a reason other than the snapshot's age, the source is scanned, which reports any error that persists.
func (ev *evaluation) buildInline(ctx context.Context, requests []planner.SegmentRequest) error {
	for len(requests) > 0 {
		src := requests[0].Source
		var parts []plan.Part
		var columns []segment.ColumnSpec
		requests = slices.DeleteFunc(requests, func(request planner.SegmentRequest) bool {
			if request.Source.ID == src.ID {
				parts, columns = append(parts, request.Parts...), append(columns, request.Columns...)
			}
			return request.Source.ID == src.ID
		})
		if ev.inlineBuildCount[src.Name]++; ev.inlineBuildCount[src.Name] > maxRestarts {
			ev.inputs.Unavailable[src.Name] = "its segments were deleted as soon as they were built"
			continue
		}
		switch err := ev.Indexer.BuildInline(ctx, ev.Plan.Zone, src, ev.snapshot[src.Name], parts, columns); {
		case err == nil:
			ev.inputs.IsBuiltInline[src.Name] = true
		case ctx.Err() != nil || errors.Is(err, source.ErrSnapshotMismatch):
			return err
		default:
			ev.inputs.Unavailable[src.Name] = planner.FallbackReason("its rows could not be indexed: " + err.Error())
		}
	}
	return nil
}

func (ev *evaluation) resolveDeletions(ctx context.Context, request planner.DeletionRequest) (err error) {
	if ev.inputs.Deletions[request.Key] != nil {
		return nil
	}
	ev.inputs.Deletions[request.Key], err = ev.Indexer.FindDeletions(ctx, request.Segments, indexer.MaxInlineKeyLookups)
	if err == nil && ev.inputs.Deletions[request.Key] == nil {
		ev.inputs.Unavailable[request.Source.Name] = "its replaced rows are not known yet"
		ev.Indexer.RequestBuild(request.Source.ID, plan.Always, nil)
	}
	return err
}

// valuesKey is a key of the budget's cache: a [planner.ValuesRequest.Key].
type valuesKey string

func (ev *evaluation) resolveValues(ctx context.Context, request planner.ValuesRequest) (err error) {
	if _, isResolved := ev.inputs.Values[request.Key]; isResolved {
		return nil
	}
	values, isCached := ev.Budget.Get[[]string](valuesKey(request.Key))
	isCacheable := true
	switch {
	case isCached:
	case request.Lookup != nil:
		proof := ev.newProof(request.Lookup.Rows.AppendReads(nil, &request.Lookup.Column))
		values, err = scan.ReadLookupValues(ev.Snapshotter.WithProof(ctx, proof), ev.Store, ev.Plan.Zone, request.Lookup)
		isCacheable = proof.IsSatisfied()
	default:
		if values, err = request.ListCandidates(); err == nil {
			values, err = scan.FilterTexts(ctx, ev.Store, ev.Plan.Zone, request.Test, values)
		}
	}
	if err != nil {
		return err
	}
	if ev.inputs.Values[request.Key] = values; !isCacheable {
		ev.ReadNewerData = true
	} else if !isCached {
		const stringHeaderBytes = 16
		bytes := 0
		for _, value := range values {
			bytes += stringHeaderBytes + len(value)
		}
		ev.Budget.Put(valuesKey(request.Key), values, int64(bytes))
	}
	return nil
}

// newProof returns a proof that holds if reads see the snapshot's data, and that lets them see newer.
func (ev *evaluation) newProof(reads []plan.Read) *source.Proof {
	return &source.Proof{Zone: ev.Plan.Zone, Reads: reads, AllowsMismatch: true, Matches: func(now source.Snapshot) bool {
		return slices.Equal(now.ListPartIDs(reads), ev.snapshot.ListPartIDs(reads))
	}}
}
