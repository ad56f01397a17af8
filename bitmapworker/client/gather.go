package client

import (
	"context"
	"encoding/json"
	"errors"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

// Request is a rule and the date to evaluate it for.
type Request struct {
	Rule json.RawMessage
	// AsOf defaults to today if AsOf.Valid is false.
	AsOf pgtype.Date
}

// Count returns the number of clients that match a rule.
func Count(ctx context.Context, pg *pgxpool.Pool, r Request) (size int64, err error) {
	id, err := Run(ctx, pg, "select audience.gather($1, $2, keep => false)", string(r.Rule), r.AsOf)
	if err != nil {
		return 0, err
	}
	return size, pg.QueryRow(ctx, "select audience.size($1)", id).Scan(&size)
}

// ReadMembers returns the client numbers that a gather stored, for [ForEachID]. runGather submits the gather and waits
// for it. It is called a second time if the stored set has expired.
func ReadMembers(ctx context.Context, pg *pgxpool.Pool, sets *setstore.Store, runGather func() (processID int64, err error)) (*roaring.Bitmap, error) {
	for retried := false; ; retried = true {
		id, err := runGather()
		if err != nil {
			return nil, err
		}
		var set uuid.UUID
		if err := pg.QueryRow(ctx, "select audience.stored_members($1)", id).Scan(&set); err != nil {
			return nil, err
		}
		clients, err := sets.LoadBitmapByID(ctx, set)
		if _, isUnavailable := errors.AsType[*setstore.SetUnavailableError](err); !isUnavailable || retried {
			return clients, err
		}
		// The result came from the queue's result cache, and its set was deleted. Evict the result and retry.
		if _, err := pg.Exec(ctx, "select tq.forget($1)", id); err != nil {
			return nil, err
		}
	}
}
