// Package query holds the handlers of a gather, and of the other questions about a rule.
//
// A gather is the task graph snapshot -> evaluate. [Engine.Snapshot] records which data the plan reads.
// [Engine.Evaluate] then runs one loop, in evaluateWithReplanning: package planner returns an operator tree or the
// missing inputs, this package resolves those, and package exec runs the tree once it is complete.
//
// An input that takes long, such as a scan in ClickHouse or the match of a list, becomes a parent task. The
// handler then returns a [task.WaitError], and runs again when the parents have stored their sets.
package query

import (
	"context"
	"encoding/json"
	"maps"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/indexer"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/list"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// Engine evaluates plans for one runner. Everything that it holds is a cache.
type Engine struct {
	Store       *clickhouse.Store
	Sets        *setstore.Store
	Dictionary  *dictionary.Dictionary
	Snapshotter *source.Snapshotter
	Budget      *memory.Budget
	Indexer     *indexer.Indexer
	Executor    *exec.Executor
	Matcher     *list.Matcher
}

// Gather is one attempt at evaluating a plan.
type Gather struct {
	Plan *plan.Plan
	// SnapshotVersion is the result of [Engine.TakeSnapshot] for the plan.
	SnapshotVersion json.RawMessage
	// Resolver has the results of the parent tasks that earlier attempts asked for.
	Resolver *resolver.Resolver
	// ReadNewerData is set by the evaluation if its result may include data from after the snapshot.
	// Such a result answers the gather, but must not be cached under the snapshot's version.
	ReadNewerData bool
}

// evaluateTask evaluates the plan of a task whose parents are "snapshot" and those that it has asked for.
func (e *Engine) evaluateTask[R any](ctx context.Context, t *task.Task, p *plan.Plan, produce func(*evaluation) (R, error)) (result R, err error) {
	gather, results := &Gather{Plan: p, SnapshotVersion: t.Inputs["snapshot"]}, maps.Clone(t.Inputs)
	delete(results, "snapshot")
	if gather.Resolver, err = resolver.New(ctx, e.Sets, t.ProcessID, results); err != nil {
		return result, err
	}
	if result, err = e.evaluateWithReplanning(ctx, gather, produce); gather.ReadNewerData {
		t.DoNotCache()
	}
	return result, err
}

// Snapshot is the first task of a gather.
func (e *Engine) Snapshot(ctx context.Context, _ *task.Task, p *plan.Plan) (json.RawMessage, error) {
	return e.TakeSnapshot(ctx, p)
}

// Result is the outcome of a gather.
type Result struct {
	Size uint64 `json:"size"`
	// Set holds the members, if the plan asked to keep them.
	Set *uuid.UUID `json:"set,omitempty"`
	// Sizes are those of the plan's Report.
	Sizes []uint64 `json:"sizes,omitempty"`
	// Steps say how each set was computed, if the plan asked to explain.
	Steps []Step `json:"steps,omitempty"`
	// MissingTasks counts the parent tasks that a dry run would have added, by type.
	MissingTasks map[string]int `json:"lacks,omitempty"`
}

// Evaluate is the last task of a gather.
func (e *Engine) Evaluate(ctx context.Context, t *task.Task, p *plan.Plan) (*Result, error) {
	return e.evaluateTask(ctx, t, p, func(ev *evaluation) (result *Result, err error) {
		result = new(Result)
		if p.Explain {
			if result.Steps, err = ev.explain(ctx); err != nil || p.DryRun {
				result.MissingTasks = ev.countParents()
				return result, err
			}
		}
		if result.Sizes, err = ev.countReport(ctx); err != nil {
			return nil, err
		}
		if !p.Keep {
			result.Size, err = ev.execution.Count(ctx, ev.physical.Root)
			return result, err
		}
		members, err := ev.execution.Materialize(ctx, ev.physical.Root)
		if err != nil {
			return nil, err
		}
		stored, err := e.Sets.Put(ctx, setstore.Entry{}, setstore.Bitmap{Clients: members})
		if err != nil {
			return nil, err
		}
		result.Set, result.Size = &stored.ID, members.GetCardinality()
		return result, nil
	})
}

// ComputeMembers returns the clients of a gather's plan, or a [*task.WaitError].
func (e *Engine) ComputeMembers(ctx context.Context, gather *Gather) (*roaring.Bitmap, error) {
	return e.evaluateWithReplanning(ctx, gather, func(ev *evaluation) (*roaring.Bitmap, error) {
		return ev.execution.Materialize(ctx, ev.physical.Root)
	})
}

// countReport returns the size of each set of the plan's Report. With Pairs, each is preceded by its overlaps with the earlier ones.
func (ev *evaluation) countReport(ctx context.Context) (sizes []uint64, _ error) {
	var earlier []*roaring.Bitmap
	for _, set := range ev.physical.Report {
		clients, err := ev.execution.Materialize(ctx, set)
		if err != nil {
			return nil, err
		}
		for _, other := range earlier {
			sizes = append(sizes, other.AndCardinality(clients))
		}
		if sizes = append(sizes, clients.GetCardinality()); ev.Plan.Pairs {
			earlier = append(earlier, clients)
		}
	}
	return sizes, nil
}
