package query

import (
	"context"
	"errors"
	"slices"
	"uuid"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// maxRestarts is how many times an evaluation starts over because parts were merged away or a segment was damaged.
// After that it scans.
const maxRestarts = 4

// evaluation is the state of planning and running a plan on one snapshot.
type evaluation struct {
	*Engine
	*Gather

	snapshot source.Snapshot
	inputs   *planner.Inputs
	// inlineBuildCount counts the inline builds of each source, by name.
	inlineBuildCount map[string]int
	// parents holds, by [planner.SetRequest.Key], the tasks that compute each pending set.
	parents map[string][]task.Parent

	// physical is the latest plan. execution runs its operators, and leases keep their segments mapped.
	physical  *planner.Result
	execution *exec.Execution
	leases    []segment.Lease
}

// evaluateWithReplanning calls produce once the plan is complete, or for a dry run once it is as complete as it can be
// without reading rows. If sets are missing it returns a [*task.WaitError] instead.
func (e *Engine) evaluateWithReplanning[R any](ctx context.Context, gather *Gather, produce func(*evaluation) (R, error)) (result R, _ error) {
	snapshot, err := e.loadSnapshot(ctx, gather)
	if err != nil {
		return result, err
	}
	var lostSets []uuid.UUID
	for restartCount := 0; ; {
		ev := &evaluation{
			Engine: e, Gather: gather, snapshot: snapshot, inputs: planner.NewInputs(),
			inlineBuildCount: map[string]int{}, parents: map[string][]task.Parent{},
		}
		if restartCount >= maxRestarts {
			for name := range snapshot {
				ev.inputs.Unavailable[name] = "the table changed while it was being indexed"
			}
		}
		if err = ev.resolveInputs(ctx); err == nil {
			result, err = produce(ev)
		}
		ev.close()

		if fault, ok := errors.AsType[*segment.FaultError](err); ok {
			e.Indexer.Segments.RemoveFaulted(fault)
		}
		lost, isLost := errors.AsType[*setstore.SetUnavailableError](err)
		switch {
		case isLost && !slices.Contains(lostSets, lost.ID):
			// The set has left the catalog, so the next plan asks for it again.
			lostSets = append(lostSets, lost.ID)
		case errors.Is(err, segment.ErrDamaged) && restartCount < maxRestarts:
			restartCount++
		case errors.Is(err, source.ErrSnapshotMismatch) && restartCount < maxRestarts:
			if restartCount++; gather.Resolver.HasParents {
				// The parents' sets are keyed by this snapshot. A scan reads whatever parts there are.
				restartCount = maxRestarts
			} else if snapshot, err = e.takeNewerSnapshot(ctx, gather); err != nil {
				return result, err
			}
		default:
			return result, err
		}
	}
}

// resolveInputs plans and resolves until nothing is missing that this task can get for itself.
func (ev *evaluation) resolveInputs(ctx context.Context) error {
	ev.snapshot.CorrectPlan(ev.Plan)
	reads := ev.Plan.Reads()
	ev.ReadNewerData = ev.ReadNewerData || ev.Resolver.SourceChanged || ev.snapshot.GetVolatileReason(reads) != ""
	for {
		lease := ev.Indexer.AcquireSegments(reads)
		ev.leases = append(ev.leases, lease)
		err := segment.CatchFault(func() {
			ev.physical = planner.Plan(planner.Request{
				Plan: ev.Plan, Snapshot: ev.snapshot, Segments: lease.Segments, Inputs: ev.inputs, MaxGroupedRows: ev.Executor.MaxGroupedRows(),
			})
		})
		if err != nil {
			return err
		}
		isResolved, err := ev.resolveMissing(ctx, &ev.physical.Missing)
		if err != nil {
			return err
		} else if !isResolved {
			break
		}
	}
	if ev.Plan.DryRun {
		return nil
	}

	ev.Indexer.Segments.MarkUsed(ev.physical.UsedSegments)
	if len(ev.physical.BackgroundBuilds) > 0 {
		// This keeps the builds from starting before the gather's scans do.
		ev.Indexer.BeginScan()()
	}
	for _, build := range ev.physical.BackgroundBuilds {
		ev.Indexer.RequestBuild(build.Source.ID, build.Window, build.Columns)
	}
	if parents := ev.listParents(); len(parents) > 0 {
		if err := ev.storeSnapshot(ctx); err != nil {
			return err
		}
		return &task.WaitError{Parents: parents}
	}
	return ev.beginExecution(ctx)
}

// beginExecution replaces the execution with one that covers every client in the present plan's segments and sets.
func (ev *evaluation) beginExecution(ctx context.Context) error {
	end, err := ev.Dictionary.ReadEnd(ctx)
	if err != nil {
		return err
	}
	if ev.execution != nil {
		ev.execution.Close()
	}
	ev.execution = ev.Executor.Begin(end)
	return nil
}

func (ev *evaluation) close() {
	if ev.execution != nil {
		ev.execution.Close()
	}
	for _, lease := range ev.leases {
		lease.Release()
	}
}

// listParents returns the tasks that compute the plan's pending sets, each once.
func (ev *evaluation) listParents() (parents []task.Parent) {
	isListed := map[string]bool{}
	for _, key := range ev.physical.Missing.PendingSets {
		for _, parent := range ev.parents[key] {
			if !isListed[parent.Name] {
				isListed[parent.Name], parents = true, append(parents, parent)
			}
		}
	}
	return parents
}

func (ev *evaluation) countParents() map[string]int {
	counts := map[string]int{}
	for _, parent := range ev.listParents() {
		counts[parent.Type]++
	}
	return counts
}
