// Package resolver finds the stored sets that a task needs, and names the parent tasks that compute the missing ones.
//
// A handler whose set is missing returns a [task.WaitError] with a parent from [NewParent]. The parent stores the set and returns
// a [BuildResult]. When the handler runs again, its [Resolver] finds the set: in the catalog if it may be
// cached, and otherwise in that result.
package resolver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"uuid"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// maxLostSets is how many times a task has a set computed again after it has vanished from ClickHouse.
const maxLostSets = 3

// BuildResult is the result of a task that stores sets for another.
type BuildResult struct {
	// Sets maps the key of each set that was asked for to its ID.
	Sets map[string]uuid.UUID `json:"sets,omitempty"`
	// SourceChanged is true if the task read newer data than it was asked to. Its sets then serve only the waiting task.
	SourceChanged bool `json:"moved,omitempty"`
	// Ms is the task's duration.
	Ms float64 `json:"ms"`
}

// NewBuildResult returns the result of a task that began at started and stored one set.
func NewBuildResult(key string, set *setstore.Set, started time.Time) *BuildResult {
	return &BuildResult{Sets: map[string]uuid.UUID{key: set.ID}, Ms: MillisecondsSince(started)}
}

// MillisecondsSince returns the time since start, to the microsecond.
func MillisecondsSince(start time.Time) float64 {
	return float64(time.Since(start).Microseconds()) / 1000
}

// NewParent returns a parent task whose name is derived from its params, so that asking twice adds it once.
func NewParent(taskType string, params any) task.Parent {
	return task.Parent{Name: strings.TrimPrefix(taskType, "audience.") + " " + plan.Key(params)[:16], Type: taskType, Params: params}
}

// Resolver finds sets for one attempt at a task.
type Resolver struct {
	// ProcessID is the task's process.
	ProcessID int64
	// HasParents is true if the task has waited for sets before, and SourceChanged if one was computed from newer data.
	HasParents, SourceChanged bool

	store *setstore.Store
	// built has the sets that the task's parents stored, by key.
	built map[string][]uuid.UUID
	ms    map[string]float64
	// forgetResults removes the parents' results from the queue's cache.
	forgetResults func() error
}

// New returns a Resolver for a task of a process. results has the [BuildResult] of each parent from [NewParent].
func New(ctx context.Context, store *setstore.Store, processID int64, results map[string]json.RawMessage) (*Resolver, error) {
	r := &Resolver{ProcessID: processID, HasParents: len(results) > 0, store: store, built: map[string][]uuid.UUID{}, ms: map[string]float64{}}
	r.forgetResults = sync.OnceValue(func() error { return store.ForgetResults(ctx, processID) })
	for name, encoded := range results {
		var result BuildResult
		if err := json.Unmarshal(encoded, &result); err != nil {
			return nil, failure.NewPermanentError("decode the result of task %q: %w", name, err)
		}
		for key, id := range result.Sets {
			r.built[key] = append(r.built[key], id)
			r.ms[key] += result.Ms / float64(len(result.Sets))
		}
		r.SourceChanged = r.SourceChanged || result.SourceChanged
	}
	return r, nil
}

// Resolution is the outcome of looking for one set.
type Resolution struct {
	// Set is nil if a parent must compute it.
	Set *setstore.Set
	// LostIDs are the sets that parents stored for the key and that have vanished. They belong in the params of the next
	// parent, which gives it a share key of its own: the queue's cache would otherwise return a lost set again.
	LostIDs []uuid.UUID
	// IsCached is true if the set existed before this task asked for it. Otherwise TaskMs is the time that it took.
	IsCached bool
	TaskMs   float64
}

// Find returns a Resolution for each of keys.
func (r *Resolver) Find(ctx context.Context, keys ...string) ([]Resolution, error) {
	found, err := r.store.Find(ctx, keys...)
	if err != nil {
		return nil, err
	}
	resolutions := make([]Resolution, len(keys))
	for i, key := range keys {
		resolutions[i] = Resolution{Set: found[i], IsCached: found[i] != nil && r.built[key] == nil, TaskMs: r.ms[key]}
		if found[i] == nil {
			if resolutions[i].Set, resolutions[i].LostIDs, err = r.findBuilt(ctx, key); err != nil {
				return nil, err
			}
		}
	}
	return resolutions, nil
}

// findBuilt returns the set that a parent stored for key, or else the IDs of those that are lost.
func (r *Resolver) findBuilt(ctx context.Context, key string) (*setstore.Set, []uuid.UUID, error) {
	ids := slices.SortedFunc(slices.Values(r.built[key]), uuid.UUID.Compare)
	for _, id := range ids {
		set, err := r.store.Get(ctx, id)
		if _, isLost := errors.AsType[*setstore.SetUnavailableError](err); !isLost {
			return set, nil, err
		}
	}
	if len(ids) > 0 {
		// Otherwise every later gather would go through the same lost sets, and exceed maxLostSets.
		if err := r.forgetResults(); err != nil {
			return nil, nil, fmt.Errorf("forget a lost set: %w", err)
		}
	}
	if len(ids) > maxLostSets {
		return nil, nil, fmt.Errorf("a set vanished from ClickHouse each of the %d times that it was computed", len(ids))
	}
	return nil, ids, nil
}
