// Package publish holds the task handlers that publish versions of audiences.
//
// A refresh is the task graph prepare -> publish:
//
//   - [Handler.Prepare] has Postgres compile the rule, and takes a snapshot of the data that the plan reads.
//   - [Handler.Publish] evaluates the plan as a gather does, computes the delta against the current
//     version, and passes both to audience.conclude_refresh. That function returns the next action:
//     store the delta's sets, recompute it, take another snapshot, fail, or finish with an outcome.
//
// [Handler.Suppress] removes suppressed clients from every current version. Both then update
// ClickHouse's members view, which [Handler.RunMaintenance] reconciles with Postgres each minute.
//
// Decisions and limits are in sql/code/audience/refresh and audience.settings. This package applies them.
package publish

import "github.com/muster-engine/muster/bitmapworker/internal/query"

// Handler publishes versions, using the caches of Engine.
type Handler struct {
	Engine *query.Engine

	admission admissionController

	preloadBatcher, viewBatcher batcher[Head]
	deltaBatcher                batcher[*delta]
}

// New returns a Handler.
func New(engine *query.Engine) *Handler {
	h := &Handler{Engine: engine}
	h.admission.pool = engine.Store.PG
	h.preloadBatcher.execute, h.deltaBatcher.execute, h.viewBatcher.execute = h.preloadMembers, h.storeDeltas, h.syncHeads
	h.deltaBatcher.linger = h.admission.waitForQueuedEvaluations
	return h
}
