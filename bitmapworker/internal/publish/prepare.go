package publish

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/query"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// The types of the tasks that Publish may add.
const (
	PrepareType            = "audience.prepare"
	PrepareSuppressionType = "audience.prepare_suppression"
)

// Prepared is a plan and a snapshot of the data that it reads.
type Prepared struct {
	Plan json.RawMessage `json:"plan"`
	// Snapshot is the version of the data.
	Snapshot json.RawMessage `json:"snapshot"`
	Token    SnapshotToken   `json:"look"`
	Base     Head            `json:"base,omitzero"`
}

// SnapshotToken records the state of Postgres just before a snapshot. audience.decide_refresh uses it to detect concurrent changes.
type SnapshotToken struct {
	// SequenceNumber is a value of audience.snapshot_sequence.
	SequenceNumber int64 `json:"ticket"`
	// Suppression is the value of audience.suppression_version.
	Suppression int64           `json:"suppression"`
	Rule        json.RawMessage `json:"rule,omitempty"`
	Sources     []int           `json:"sources,omitempty"`
}

// Prepare is the first task of a refresh.
func (h *Handler) Prepare(ctx context.Context, _ *task.Task, request json.RawMessage) (*Prepared, error) {
	h.admission.yieldToQueries()
	return h.prepare(ctx, "select audience.prepare_refresh($1)", request)
}

// PrepareSuppression is Prepare for the clients who are suppressed.
func (h *Handler) PrepareSuppression(ctx context.Context, t *task.Task, _ struct{}) (*Prepared, error) {
	return h.prepare(ctx, "select audience.prepare_suppression($1)", t.ProcessID)
}

func (h *Handler) prepare(ctx context.Context, query string, argument any) (*Prepared, error) {
	var prepared Prepared
	if err := h.Engine.Store.PG.QueryRow(ctx, query, argument).Scan(&prepared); err != nil {
		return nil, err
	}
	compiled, err := prepared.decodePlan()
	if err != nil {
		return nil, err
	}
	prepared.Snapshot, err = h.Engine.TakeSnapshot(ctx, compiled)
	return &prepared, err
}

func (p *Prepared) decodePlan() (*plan.Plan, error) {
	var compiled plan.Plan
	if err := json.Unmarshal(p.Plan, &compiled); err != nil {
		return nil, failure.NewPermanentError("decode the plan: %w", err)
	}
	return &compiled, nil
}

// digestInputs returns the digest of everything that the members depend on.
func (p *Prepared) digestInputs() string { return plan.Key(p.Plan, p.Snapshot) }

// formatParentName names a task's Prepared parents after their type: "prepare", then "prepare 2" and so on.
func formatParentName(taskType string, round int) string {
	name := strings.TrimPrefix(taskType, "audience.")
	if round == 1 {
		return name
	}
	return fmt.Sprintf("%s %d", name, round)
}

// readPreparedParents returns the results of a task's parents of one type, oldest first.
func readPreparedParents(t *task.Task, taskType string) ([]*Prepared, error) {
	var all []*Prepared
	for round := 1; t.Inputs[formatParentName(taskType, round)] != nil; round++ {
		prepared, err := t.Input[*Prepared](formatParentName(taskType, round))
		if err != nil {
			return nil, err
		}
		all = append(all, prepared)
	}
	return all, nil
}

// computeMembers evaluates prepared. isExact is false if a scan read rows that are newer than the snapshot.
func (h *Handler) computeMembers(ctx context.Context, t *task.Task, prepared *Prepared) (clients *roaring.Bitmap, isExact bool, err error) {
	compiled, err := prepared.decodePlan()
	if err != nil {
		return nil, false, err
	}
	gather, results := &query.Gather{Plan: compiled, SnapshotVersion: prepared.Snapshot}, maps.Clone(t.Inputs)
	maps.DeleteFunc(results, func(name string, _ json.RawMessage) bool { return strings.HasPrefix(name, "prepare") })
	if gather.Resolver, err = resolver.New(ctx, h.Engine.Sets, t.ProcessID, results); err != nil {
		return nil, false, err
	}
	clients, err = h.Engine.ComputeMembers(ctx, gather)
	return clients, !gather.ReadNewerData, err
}
