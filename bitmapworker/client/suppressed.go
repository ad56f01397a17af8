package client

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

// ReadSuppressed returns the clients who are suppressed now. It waits for a process, so a task handler must not call it.
func ReadSuppressed(ctx context.Context, pg *pgxpool.Pool, sets *setstore.Store) (*roaring.Bitmap, error) {
	clients, err := ReadMembers(ctx, pg, sets, func() (int64, error) {
		return Run(ctx, pg, "select id from audience.gather_suppressed() id where id is not null")
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return roaring.New(), nil
	}
	return clients, err
}
