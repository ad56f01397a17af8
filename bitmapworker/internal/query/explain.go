package query

import (
	"context"
	"time"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
)

// Step is how one set of a rule was computed.
type Step struct {
	Path   string         `json:"path,omitempty"`
	Method planner.Method `json:"operator"`
	// Reason says why no faster method applied.
	Reason planner.FallbackReason `json:"reason,omitempty"`
	Size   *uint64                `json:"size,omitempty"`
	// Ms is the time to compute the set by itself, plus the times of the tasks that it waited for.
	Ms float64 `json:"ms,omitempty"`
	// Remaining and Removed are set for the operands of the outermost all: the clients left after each, and those that it removed.
	Remaining *uint64 `json:"remaining,omitempty"`
	Removed   *uint64 `json:"removed,omitempty"`
}

// explain returns the steps of the physical plan. Unless the plan is a dry run, it runs each step's operator to measure it.
func (ev *evaluation) explain(ctx context.Context) ([]Step, error) {
	steps := make([]Step, len(ev.physical.Steps))
	for i, step := range ev.physical.Steps {
		steps[i] = Step{Path: step.Path, Method: step.Method, Reason: step.Reason}
	}
	if ev.Plan.DryRun {
		return steps, nil
	}
	remaining, err := ev.execution.Materialize(ctx, ev.physical.Everybody)
	if err != nil {
		return nil, err
	}
	for i, step := range ev.physical.Steps {
		started := time.Now()
		members, err := ev.execution.Materialize(ctx, exec.NewAnd(ev.physical.Everybody, step.Operator))
		if err != nil {
			return nil, err
		}
		steps[i].Size, steps[i].Ms = new(members.GetCardinality()), step.TaskMs+resolver.MillisecondsSince(started)
		for operand := range ev.Plan.Root.All {
			if step.Node == &ev.Plan.Root.All[operand] {
				sizeBefore := remaining.GetCardinality()
				remaining.And(members)
				steps[i].Remaining, steps[i].Removed = new(remaining.GetCardinality()), new(sizeBefore-remaining.GetCardinality())
			}
		}
	}
	return steps, nil
}
