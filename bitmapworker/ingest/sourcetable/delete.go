package sourcetable

import (
	"context"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// DeleteRows deletes rows from a source's table by calling runDelete, which must be idempotent. Loads and events must
// no longer add such rows.
//
// It calls runDelete twice. The first call does most of the work without the write lock, so it blocks no writer. A load
// may copy the table meanwhile, so the second call runs under the lock; it usually finds no rows.
func DeleteRows(ctx context.Context, st *clickhouse.Store, source string, runDelete func() error) error {
	// Recovery decides by the table's row count, so it must precede the deletion.
	if err := WithLock(ctx, st, source, func(t *Table) error { return t.Recover(ctx) }); err != nil {
		return err
	}
	_ = runDelete() // An error that a concurrent load did not cause recurs in the second call.
	return WithLock(ctx, st, source, func(t *Table) error {
		if err := t.Recover(ctx); err != nil {
			return err
		}
		return runDelete()
	})
}
