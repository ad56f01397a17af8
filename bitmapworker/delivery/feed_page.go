package delivery

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// PageRequest holds the arguments of a call of audience.feed_ids.
type PageRequest struct {
	Version client.Version `json:"version"`
	Part    string         `json:"part"`
	Start   uint32         `json:"start"`
	MaxIDs  uint64         `json:"max_ids"`
}

// ReadPage is the task that stores one page of ids for audience.feed_ids to return.
func (h Handler) ReadPage(ctx context.Context, t *task.Task, request PageRequest) (none struct{}, err error) {
	suppressed, err := h.Publisher.EvaluateSuppression(ctx, t)
	if err != nil {
		return none, err
	}
	delta, err := h.newReader().ReadDelta(ctx, request.Version, suppressed)
	if err != nil {
		return none, err
	}
	part := map[string]*roaring.Bitmap{"members": delta.Members, "entered": delta.Entered, "exited": delta.Exited}[request.Part]
	page, next := client.GetPage(part, request.Start, request.MaxIDs)
	ids, err := h.newReader().ReadIDs(ctx, page)
	if _, areErased := errors.AsType[*dictionary.ErasedIDsError](err); areErased {
		return none, nil // without a stored page, audience.feed_ids requests a new snapshot
	} else if err == nil {
		_, err = h.Store.PG.Exec(ctx, "select audience.put_feed_page($1, $2, $3)", t.ProcessID, ids, next)
	}
	return none, err
}
