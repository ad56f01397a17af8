package publish

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// These bound the memory of one batch of a suppression pass. The bytes are those of the stored members.
const (
	maxBatchAudiences = 100
	maxBatchBytes     = 32 << 20
)

// Suppressed is the result of [Handler.Suppress].
type Suppressed struct {
	// Versions is the number of versions published.
	Versions int `json:"versions"`
}

// Suppress is the task that removes the suppressed clients from every current version.
func (h *Handler) Suppress(ctx context.Context, t *task.Task, _ struct{}) (*Suppressed, error) {
	prepared, err := t.Input[*Prepared]("prepare")
	if err != nil {
		return nil, err
	}
	pg, inputs := h.Engine.Store.PG, plan.Key(prepared.digestInputs(), prepared.Token.Suppression)
	var isNeeded bool
	if err := pg.QueryRow(ctx, "select audience.begin_suppression($1)", inputs).Scan(&isNeeded); err != nil {
		return nil, err
	}
	s := &suppressionPass{Handler: h, task: t}
	if isNeeded {
		if s.suppressed, _, err = h.computeMembers(ctx, t, prepared); err != nil {
			return nil, err
		}
		if err = s.run(ctx); err == nil {
			_, err = pg.Exec(ctx, "select audience.end_suppression($1)", inputs)
		}
	}
	return &Suppressed{Versions: s.publishedCount}, errors.Join(err, h.syncSuppressedClients(ctx, t, prepared, inputs, s.suppressed), h.syncMembersView(ctx))
}

// suppressionAction is a value of the enum audience.suppression_action.
type suppressionAction string

const (
	actionSkip         suppressionAction = "skip"
	actionTakeSnapshot suppressionAction = "take_snapshot"
	actionEvaluate     suppressionAction = "evaluate"
)

// EvaluateSuppression returns the suppressed clients, as of a moment after t first ran. Until the parent tasks that this takes
// have completed, it returns a [task.WaitError], which frees the handler's slot.
func (h *Handler) EvaluateSuppression(ctx context.Context, t *task.Task) (*roaring.Bitmap, error) {
	prepared, err := readPreparedParents(t, PrepareSuppressionType)
	if err != nil {
		return nil, err
	}
	latest := &Prepared{}
	if len(prepared) > 0 {
		latest = prepared[len(prepared)-1]
	}
	var action suppressionAction
	err = h.Engine.Store.PG.QueryRow(ctx, "select audience.decide_suppression($1, $2)", len(prepared), latest.Token.Suppression).Scan(&action)
	if err != nil {
		return nil, err
	}
	switch action {
	case actionSkip:
		return roaring.New(), nil
	case actionTakeSnapshot:
		return nil, newPrepareWaitError(PrepareSuppressionType, len(prepared)+1, struct{}{})
	case actionEvaluate:
		clients, _, err := h.computeMembers(ctx, t, latest)
		return clients, err
	default:
		return nil, fmt.Errorf("audience.decide_suppression returned the unknown action %q", action)
	}
}

// suppressionPass is one pass of suppression over the current versions.
type suppressionPass struct {
	*Handler

	task           *task.Task
	suppressed     *roaring.Bitmap
	publishedCount int
	// loadErrors has an error for each audience whose members cannot be loaded. The pass continues with the others.
	loadErrors []error
}

// run processes every audience, and retries those for which a refresh published a version concurrently.
func (s *suppressionPass) run(ctx context.Context) error {
	var retryIDs []int
	for hasWork := !s.suppressed.IsEmpty(); hasWork; hasWork = retryIDs != nil {
		heads, _, err := s.listHeads(ctx, retryIDs)
		if err != nil {
			return err
		}
		retryIDs = nil
		for batchHeads := range splitIntoBatches(heads) {
			batch, err := s.computeExits(ctx, batchHeads)
			if err != nil {
				return err
			}
			conflictingIDs, err := s.publishExits(ctx, batch)
			if err != nil {
				return err
			}
			retryIDs = append(retryIDs, conflictingIDs...)
		}
	}
	return errors.Join(s.loadErrors...)
}

func splitIntoBatches(heads []Head) iter.Seq[[]Head] {
	return func(yield func([]Head) bool) {
		first, bytes := 0, int64(0)
		for i, head := range heads {
			if bytes += head.Bytes; bytes >= maxBatchBytes || i+1 == min(first+maxBatchAudiences, len(heads)) {
				if !yield(heads[first : i+1]) {
					return
				}
				first, bytes = i+1, 0
			}
		}
	}
}

// computeExits returns the deltas of the heads that contain a suppressed client.
func (s *suppressionPass) computeExits(ctx context.Context, heads []Head) (batch []*delta, err error) {
	if err := s.preloadMembers(ctx, heads...); err != nil {
		return nil, err
	}
	for _, head := range heads {
		members, err := s.loadMembers(ctx, head)
		if _, isUnavailable := errors.AsType[*setstore.SetUnavailableError](err); isUnavailable {
			s.loadErrors = append(s.loadErrors, err)
		} else if err != nil {
			return nil, err
		} else if members.Intersects(s.suppressed) {
			batch = append(batch, newDelta(head, members, roaring.AndNot(members, s.suppressed)))
		}
	}
	return batch, nil
}

// publishExits publishes batch, and returns the ids of the audiences whose version is no longer their delta's base.
func (s *suppressionPass) publishExits(ctx context.Context, batch []*delta) (conflictingIDs []int, err error) {
	if len(batch) == 0 {
		return nil, nil
	}
	if err := s.storeDeltas(ctx, batch...); err != nil {
		return nil, err
	}
	err = s.Engine.Store.PG.QueryRow(ctx, "select audience.publish_exits($1, $2, $3, $4)",
		s.task.ID, s.task.Attempt, s.task.ProcessID, batch).Scan(&conflictingIDs)
	s.publishedCount += len(batch) - len(conflictingIDs)
	return conflictingIDs, err
}
