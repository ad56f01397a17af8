package publish

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// draft is the state of a refresh, as audience.conclude_refresh takes it.
type draft struct {
	Request             json.RawMessage `json:"request"`
	FirstSequenceNumber int64           `json:"first_ticket"`
	Token               SnapshotToken   `json:"look"`
	SuppressionToken    SnapshotToken   `json:"suppression_look"`
	Inputs              string          `json:"inputs,omitempty"`
	Delta               *delta          `json:"delta"`
	// SnapshotRounds and SuppressionRounds count the snapshots taken so far, which audience.decide_refresh limits.
	SnapshotRounds    int `json:"snapshot_rounds"`
	SuppressionRounds int `json:"suppression_rounds"`
}

// refreshAction is a value of the enum audience.refresh_action.
type refreshAction string

const (
	actionFinish           refreshAction = "finish"
	actionStoreDelta       refreshAction = "store_delta"
	actionRecomputeDelta   refreshAction = "recompute_delta"
	actionRetrySnapshot    refreshAction = "retry_snapshot"
	actionRetrySuppression refreshAction = "retry_suppression"
	actionFail             refreshAction = "fail"
)

// refreshOutcome is a value of the enum audience.refresh_outcome.
type refreshOutcome string

const outcomePublished refreshOutcome = "published"

// Outcome is the result of a refresh, and the version that was current after it.
type Outcome struct {
	Head

	Outcome refreshOutcome `json:"outcome"`
	Reason  string         `json:"reason,omitempty"`
}

// refresh is one run of [Handler.Publish].
type refresh struct {
	*Handler

	task  *task.Task
	draft draft
	// snapshots and suppressionSnapshots are the task's Prepared parents, oldest first.
	snapshots, suppressionSnapshots []*Prepared
	// suppression is the last of suppressionSnapshots if it is later than the last of snapshots, and otherwise nil.
	suppression *Prepared
	// after is the new members, once they are evaluated.
	after *roaring.Bitmap
}

// Publish is the last task of a refresh. It performs the actions that audience.conclude_refresh returns.
func (h *Handler) Publish(ctx context.Context, t *task.Task, request json.RawMessage) (*Outcome, error) {
	h.admission.activeRefreshes.Add(1)
	defer h.admission.activeRefreshes.Add(-1)
	r := &refresh{Handler: h, task: t, draft: draft{Request: request}}
	if err := r.readParents(); err != nil {
		return nil, err
	}
	err := r.computeDelta(ctx, r.latestSnapshot().Base)
	for err == nil {
		var (
			action refreshAction
			result Outcome
		)
		err = h.Engine.Store.PG.QueryRow(ctx, "select next_action, result from audience.conclude_refresh($1, $2, $3, $4)",
			t.ID, t.Attempt, t.ProcessID, r.draft).Scan(&action, &result)
		if err != nil {
			break
		}
		switch action {
		case actionFinish:
			if result.Outcome == outcomePublished {
				err = h.viewBatcher.add(ctx, result.Head)
			}
			return &result, err
		case actionStoreDelta:
			err = h.deltaBatcher.add(ctx, r.draft.Delta)
		case actionRecomputeDelta:
			err = r.computeDelta(ctx, result.Head)
		case actionRetrySnapshot:
			err = newPrepareWaitError(PrepareType, len(r.snapshots)+1, request)
		case actionRetrySuppression:
			err = newPrepareWaitError(PrepareSuppressionType, len(r.suppressionSnapshots)+1, struct{}{})
		case actionFail:
			err = failure.NewPermanentError("%s", result.Reason)
		default:
			err = fmt.Errorf("audience.conclude_refresh returned the unknown action %q", action)
		}
	}
	return nil, err
}

// newPrepareWaitError suspends the task until a new parent of taskType has taken snapshot number round.
func newPrepareWaitError(taskType string, round int, params any) error {
	return &task.WaitError{Parents: []task.Parent{{Name: formatParentName(taskType, round), Type: taskType, Params: params}}}
}

func (r *refresh) latestSnapshot() *Prepared { return r.snapshots[len(r.snapshots)-1] }

func (r *refresh) readParents() (err error) {
	if r.snapshots, err = readPreparedParents(r.task, PrepareType); err != nil {
		return err
	}
	if r.suppressionSnapshots, err = readPreparedParents(r.task, PrepareSuppressionType); err != nil {
		return err
	}
	r.draft.SnapshotRounds, r.draft.SuppressionRounds = len(r.snapshots), len(r.suppressionSnapshots)
	r.draft.FirstSequenceNumber = r.snapshots[0].Token.SequenceNumber
	r.draft.Token, r.draft.SuppressionToken = r.latestSnapshot().Token, r.latestSnapshot().Token
	if n := len(r.suppressionSnapshots); n > 0 && r.suppressionSnapshots[n-1].Token.SequenceNumber > r.latestSnapshot().Token.SequenceNumber {
		r.suppression = r.suppressionSnapshots[n-1]
		r.draft.SuppressionToken = r.suppression.Token
	}
	return nil
}

// computeDelta sets draft.Delta to the delta from base. If base has the same inputs digest, it evaluates nothing.
func (r *refresh) computeDelta(ctx context.Context, base Head) error {
	if r.suppression == nil && base.Inputs == r.latestSnapshot().digestInputs() {
		r.draft.Inputs, r.draft.Delta = base.Inputs, &delta{Base: base.Version, Size: base.Size}
		return nil
	}
	if err := r.preloadBatcher.add(ctx, base); err != nil {
		return err
	}
	if r.after == nil {
		if err := r.evaluateRule(ctx); err != nil {
			return err
		}
	}
	before, err := r.loadMembers(ctx, base)
	if err != nil {
		return err
	}
	r.draft.Delta = newDelta(base, before, r.after)
	return nil
}

func (r *refresh) evaluateRule(ctx context.Context) error {
	release, err := r.admission.acquireSlot(ctx)
	if err != nil {
		return err
	}
	defer release()

	members, isExact, err := r.computeMembers(ctx, r.task, r.latestSnapshot())
	if err != nil {
		return err
	}
	r.after, r.draft.Inputs = members, ""
	if r.suppression == nil {
		if isExact {
			r.draft.Inputs = r.latestSnapshot().digestInputs()
		}
		return nil
	}
	suppressed, _, err := r.computeMembers(ctx, r.task, r.suppression)
	if err == nil {
		r.after = roaring.AndNot(members, suppressed)
	}
	return err
}
