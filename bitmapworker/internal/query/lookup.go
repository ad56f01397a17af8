package query

import (
	"context"
	"math"
	"uuid"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// LookUpParams are a plan that is being explained, and the client to look for.
type LookUpParams struct {
	plan.Plan

	Client string `json:"client"`
	// Published holds the members of the current version, if the rule is an audience that has one.
	Published *uuid.UUID `json:"published"`
}

// Finding says whether a client is in one set of a rule.
type Finding struct {
	Path     string `json:"path"`
	IsMember bool   `json:"holds"`
}

// LookUp is the task that says which sets of a plan contain one client.
func (e *Engine) LookUp(ctx context.Context, t *task.Task, p *LookUpParams) ([]Finding, error) {
	return e.evaluateTask(ctx, t, &p.Plan, func(ev *evaluation) (findings []Finding, _ error) {
		numbers, err := e.Dictionary.FindSpellings(ctx, p.Client)
		if err != nil {
			return nil, err
		}
		// A client that was numbered after the execution began is in none of its sets.
		numbers.RemoveRange(ev.execution.End(), math.MaxUint32+1)
		client := exec.NewBitmap(numbers)
		addFinding := func(path string, set exec.Operator) {
			var size uint64
			if err == nil {
				size, err = ev.execution.Count(ctx, exec.NewAnd(client, set))
			}
			findings = append(findings, Finding{path, size > 0})
		}
		addFinding("result", ev.physical.Root)
		if p.Published != nil {
			published, err := e.Sets.LoadBitmapByID(ctx, *p.Published)
			if err != nil {
				return nil, err
			}
			findings = append(findings, Finding{"published", published.Intersects(numbers)})
		}
		addFinding("everybody", ev.physical.Everybody)
		for _, step := range ev.physical.Steps {
			switch set := exec.NewAnd(ev.physical.Everybody, step.Operator); step.Path {
			case "result":
			case "suppression":
				addFinding("not suppressed", set)
			default:
				addFinding(step.Path, set)
			}
		}
		return findings, err
	})
}
