package query

import (
	"context"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// resolveList returns the stored matches whose union is a list's clients.
func (ev *evaluation) resolveList(ctx context.Context, list *plan.List) (*resolvedSet, error) {
	set := &resolvedSet{SetInput: planner.SetInput{Method: planner.ByEmptiness, Reason: "the list has nothing to match"}}
	matches, err := ev.Matcher.FindMatches(ctx, ev.Resolver, ev.snapshot, list, ev.Plan.UseIndex)
	for _, match := range matches {
		set.add(match.Resolution, func() task.Parent { return match.Parent })
		switch {
		case match.IsCached && set.Method == planner.ByEmptiness:
			set.Method, set.Reason = planner.ByCache, planner.FallbackReason(match.ScanReason)
		case !match.IsCached && match.ScanReason != "":
			set.Method, set.Reason = planner.ByScan, planner.FallbackReason(match.ScanReason)
		case !match.IsCached && set.Method != planner.ByScan:
			set.Method, set.Reason = planner.ByIndex, "the list had not been matched with this data"
		}
	}
	return set, err
}

// TallyParams are a plan whose root is a list's new batches.
type TallyParams struct {
	plan.Plan

	// Ends holds the last row of each run of rows that is counted separately.
	Ends []uint32 `json:"ends"`
}

// Tally is the task that counts the rows of a list that name a client.
func (e *Engine) Tally(ctx context.Context, t *task.Task, p *TallyParams) ([]uint64, error) {
	return e.evaluateTask(ctx, t, &p.Plan, func(ev *evaluation) ([]uint64, error) {
		members, err := ev.execution.Materialize(ctx, ev.physical.Root)
		if err != nil {
			return nil, err
		}
		matches, err := e.Matcher.FindMatches(ctx, ev.Resolver, ev.snapshot, p.Root.List, p.UseIndex)
		if err != nil {
			return nil, err
		}
		rows, err := e.Matcher.FindMatchedRows(ctx, matches, members)
		if err != nil {
			return nil, err
		}
		counts, earlierCount := make([]uint64, len(p.Ends)), uint64(0)
		for i, end := range p.Ends {
			counts[i] = rows.Rank(end) - earlierCount
			earlierCount += counts[i]
		}
		return counts, nil
	})
}
