package dictionary

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// Erased is an immutable set of keyed hashes of erased ids. An erased id is never assigned a number, so only ids
// without one need to be checked.
type Erased struct {
	key     []byte
	digests map[[16]byte]struct{}
}

// ReadErased returns the current set of erased ids.
func ReadErased(ctx context.Context, pg *pgxpool.Pool) (*Erased, error) {
	e := &Erased{digests: map[[16]byte]struct{}{}}
	var digest []byte
	rows, _ := pg.Query(ctx, "select key, digest from audience.erased, audience.erased_digest")
	_, err := pgx.ForEachRow(rows, []any{&e.key, &digest}, func() error {
		e.digests[[16]byte(digest)] = struct{}{}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the digests of erased ids: %w", err)
	}
	return e, nil
}

// Contains reports whether an id is that of an erased client.
func (e *Erased) Contains(id string) bool {
	if len(e.digests) == 0 {
		return false
	}
	_, found := e.digests[HashErasedID(e.key, id)]
	return found
}

// HashErasedID returns the row of audience.erased_digest for id. key is audience.erased.key.
func HashErasedID(key []byte, id string) [16]byte {
	var buffer [96]byte
	sum := sha256.Sum256(append(append(buffer[:0], key...), id...))
	return [16]byte(sum[:])
}

// Len returns the number of erased ids.
func (e *Erased) Len() int { return len(e.digests) }

// BuildExclusion returns the condition that the column id is not one of the erased.
func (e *Erased) BuildExclusion(params *clickhouse.Params) string {
	if len(e.digests) == 0 {
		return "1"
	}
	texts := make([]string, 0, len(e.digests))
	for digest := range e.digests {
		texts = append(texts, hex.EncodeToString(digest[:]))
	}
	return fmt.Sprintf("substring(SHA256(concat(unhex(%s), id)), 1, 16) not in (select unhex(arrayJoin(%s)))",
		params.Text(hex.EncodeToString(e.key)), params.Texts(texts))
}

// getErased returns the erased ids. It reads them from Postgres only if fewer than count are cached.
func (d *Dictionary) getErased(ctx context.Context, count int) (*Erased, error) {
	if known := d.erased.Load(); known != nil && len(known.digests) >= count {
		return known, nil
	}
	erased, err := ReadErased(ctx, d.store.PG)
	if err == nil {
		d.erased.Store(erased)
	}
	return erased, err
}

// ClearCache drops the copy in memory, which may hold ids that have been erased since.
func (d *Dictionary) ClearCache(ctx context.Context) error {
	if err := d.loadLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.loadLock.Release(1)
	d.table = nil
	d.bytes.Store(0)
	return nil
}
