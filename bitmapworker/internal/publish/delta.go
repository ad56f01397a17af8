package publish

import (
	"context"
	"fmt"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

// Head is an audience's current version. Version is 0 before the first.
type Head struct {
	AudienceID   int       `json:"audience_id"`
	Audience     string    `json:"audience"`
	Version      int       `json:"version"`
	Position     uint64    `json:"position"`
	Size         uint64    `json:"size"`
	MembersSetID uuid.UUID `json:"members_set"`
	// BaseSetID is the set that MembersSetID is stored as a patch of, if any. See [setstore.Summary].
	BaseSetID uuid.UUID `json:"patches,omitzero"`
	// Bytes is the stored size of those two sets.
	Bytes int64 `json:"bytes,omitempty"`
	// Inputs is the digest of a plan and data that give exactly these members, if one is known.
	Inputs string `json:"inputs,omitempty"`
}

// delta is the difference between a Head and new members. Its JSON has the column names of audience.version.
type delta struct {
	AudienceID int    `json:"audience_id"`
	Base       int    `json:"base"`
	Size       uint64 `json:"size"`
	Entered    uint64 `json:"entered"`
	Exited     uint64 `json:"exited"`

	// These are set by storeDeltas.
	Sets       []setstore.Set `json:"sets,omitempty"`
	MembersSet uuid.UUID      `json:"members_set,omitzero"`
	EnteredSet uuid.UUID      `json:"entered_set,omitzero"`
	ExitedSet  uuid.UUID      `json:"exited_set,omitzero"`

	baseSet       uuid.UUID
	before, after *roaring.Bitmap
}

func (h *Handler) loadMembers(ctx context.Context, head Head) (*roaring.Bitmap, error) {
	if head.Version == 0 {
		return roaring.New(), nil
	}
	members, err := h.Engine.Sets.LoadBitmapByID(ctx, head.MembersSetID)
	if err != nil {
		return nil, fmt.Errorf("load version %d of audience %q: %w", head.Version, head.Audience, err)
	}
	return members, nil
}

// preloadMembers caches the members of heads in one query, for [Handler.loadMembers].
func (h *Handler) preloadMembers(ctx context.Context, heads ...Head) error {
	var ids []uuid.UUID
	for _, head := range heads {
		ids = append(ids, head.MembersSetID, head.BaseSetID)
	}
	return h.Engine.Sets.Preload(ctx, ids...)
}

// listHeads returns the current versions of the audiences ids, or of all if ids is nil, and the latest position.
func (h *Handler) listHeads(ctx context.Context, ids []int) (heads []Head, position uint64, err error) {
	err = h.Engine.Store.PG.QueryRow(ctx, `select position, (
		select jsonb_agg(audience.get_head(id) order by id) from audience.audience where version > 0 and ($1::int[] is null or id = any ($1))
	) from audience.publication_state`, ids).Scan(&position, &heads)
	if err != nil {
		return nil, 0, fmt.Errorf("list the current versions: %w", err)
	}
	return heads, position, nil
}

func newDelta(base Head, before, after *roaring.Bitmap) *delta {
	retainedCount, size := before.AndCardinality(after), after.GetCardinality()
	return &delta{
		AudienceID: base.AudienceID, Base: base.Version,
		Size: size, Entered: size - retainedCount, Exited: base.Size - retainedCount,
		baseSet: base.MembersSetID, before: before, after: after,
	}
}

// storeDeltas writes the sets of deltas to ClickHouse, in one insert.
func (h *Handler) storeDeltas(ctx context.Context, deltas ...*delta) error {
	var pendingSets []setstore.PendingSet
	for _, d := range deltas {
		pendingSets = append(pendingSets, setstore.PendingSet{Clients: d.after, SimilarSetID: d.baseSet}, setstore.PendingSet{Clients: roaring.AndNot(d.before, d.after)})
		if d.Base > 0 { // in version 1, the entered set is the members set
			pendingSets = append(pendingSets, setstore.PendingSet{Clients: roaring.AndNot(d.after, d.before)})
		}
	}
	staged, err := h.Engine.Sets.Stage(ctx, pendingSets...)
	if err != nil {
		return err
	}
	for _, d := range deltas {
		setCount := 2 + min(d.Base, 1)
		d.Sets, staged = staged[:setCount], staged[setCount:]
		d.MembersSet, d.ExitedSet, d.EnteredSet = d.Sets[0].ID, d.Sets[1].ID, d.Sets[2%setCount].ID
	}
	return nil
}
