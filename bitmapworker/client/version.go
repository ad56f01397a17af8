package client

import (
	"context"
	"time"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// Version is a row of audience.version. Version 0 stands for an audience that has none, or was dropped.
type Version struct {
	Position   int64      `json:"position"`
	Audience   string     `json:"audience"`
	Version    int        `json:"version"`
	Published  time.Time  `json:"date_published"`
	MembersSet *uuid.UUID `json:"members_set"`
	EnteredSet *uuid.UUID `json:"entered_set"`
	ExitedSet  *uuid.UUID `json:"exited_set"`
}

// Delta holds the clients who entered and exited in a version, and the resulting members. The bitmaps may be shared
// with the cache, and must not be modified.
type Delta struct{ Members, Entered, Exited *roaring.Bitmap }

// Reader reads published versions from stored sets and the client dictionary. It submits no process and waits for
// none, so task handlers may use it.
type Reader struct {
	Store *clickhouse.Store
	Sets  *SetStore
}

// ReadDelta returns the changes of version v with the current suppression applied: a suppressed member is removed from
// Members and Entered, and is added to Exited if it was a member before v.
func (r Reader) ReadDelta(ctx context.Context, v Version, suppressed *roaring.Bitmap) (Delta, error) {
	loaded, err := r.LoadSets(ctx, v.MembersSet, v.EnteredSet, v.ExitedSet)
	if err != nil {
		return Delta{}, err
	}
	members, entered, exited := loaded[0], loaded[1], loaded[2]
	if !members.Intersects(suppressed) {
		return Delta{members, entered, exited}, nil
	}
	withheld := roaring.And(members, suppressed)
	return Delta{roaring.AndNot(members, withheld), roaring.AndNot(entered, withheld), roaring.Or(exited, roaring.AndNot(withheld, entered))}, nil
}

// LoadSets returns the stored set of each of ids. A nil id yields an empty set.
func (r Reader) LoadSets(ctx context.Context, ids ...*uuid.UUID) (loaded []*roaring.Bitmap, err error) {
	for _, id := range ids {
		clients := roaring.New()
		if id != nil {
			if clients, err = r.Sets.LoadBitmapByID(ctx, *id); err != nil {
				return nil, err
			}
		}
		loaded = append(loaded, clients)
	}
	return loaded, nil
}

// ReadIDs returns the ids of clients as UTF-8 strings. It buffers all of them, so clients should be one page.
func (r Reader) ReadIDs(ctx context.Context, clients *roaring.Bitmap) ([]string, error) {
	ids := make([]string, 0, clients.GetCardinality())
	err := ForEachID(ctx, r.Store, clients, func(id []byte) error {
		text, err := ConvertID(id)
		ids = append(ids, text)
		return err
	})
	return ids, err
}
