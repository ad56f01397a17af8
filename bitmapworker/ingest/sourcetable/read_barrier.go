package sourcetable

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/maypok86/otter/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	queryplan "github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/source"
)

const (
	rollbackPollInterval = 50 * time.Millisecond
	maxValidatedParts    = 100_000
)

// A SnapshotValidator keeps the parts of an interrupted append out of snapshots. It queries Postgres only for a part
// of a loaded source that it has not seen before, so a gather on unchanged data costs no round trip.
type SnapshotValidator struct {
	store          *clickhouse.Store
	validatedParts *otter.Cache[string, struct{}]
}

// NewSnapshotValidator returns a SnapshotValidator that has seen no part yet.
func NewSnapshotValidator(st *clickhouse.Store) *SnapshotValidator {
	return &SnapshotValidator{st, otter.Must(&otter.Options[string, struct{}]{MaximumSize: maxValidatedParts})}
}

// Validate is a [source.Snapshotter.Validate]. If a source holds part of a file, it rolls that back and returns false.
func (v *SnapshotValidator) Validate(ctx context.Context, reads []queryplan.Read, snapshot source.Snapshot) (isValid bool, err error) {
	var sourceNames, newParts []string
	for name, table := range snapshot {
		if !slices.ContainsFunc(reads, func(read queryplan.Read) bool {
			return read.Source.Name == name && read.Source.Database == v.store.Database && read.Source.Table == tablePrefix+formatTableSuffix(name)
		}) {
			continue
		}
		knownCount := len(newParts)
		for _, part := range table.Parts {
			if _, found := v.validatedParts.GetIfPresent(part.ID); !found {
				newParts = append(newParts, part.ID)
			}
		}
		if len(newParts) > knownCount {
			sourceNames = append(sourceNames, name)
		}
	}
	if len(sourceNames) == 0 {
		return true, nil
	}
	pending, err := listPendingAttachments(ctx, v.store)
	if err != nil {
		return false, err
	}
	for _, name := range pending {
		if !slices.Contains(sourceNames, name) {
			continue
		}
		if wasPartial, err := waitForRollback(ctx, v.store, name); wasPartial || err != nil {
			return false, err
		}
	}
	for _, id := range newParts {
		v.validatedParts.Set(id, struct{}{})
	}
	return true, nil
}

// WaitForRollbacks returns once every interrupted append that can be rolled back has been. Call it before a query that
// reads whole tables instead of the parts of a validated snapshot.
func WaitForRollbacks(ctx context.Context, st *clickhouse.Store) error {
	pending, err := listPendingAttachments(ctx, st)
	if err != nil {
		return err
	}
	for _, name := range pending {
		if _, err := waitForRollback(ctx, st, name); err != nil && !IsPartialAppend(err) {
			return err
		}
	}
	return nil
}

func listPendingAttachments(ctx context.Context, st *clickhouse.Store) ([]string, error) {
	rows, _ := st.PG.Query(ctx, "select audience.list_pending_attachments()")
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// waitForRollback returns once the source holds all of its pending file or none of it. It polls the lock, since a
// waiter could be queued behind the next load, which holds the lock for as long as it runs.
func waitForRollback(ctx context.Context, st *clickhouse.Store, source string) (wasPartial bool, err error) {
	for {
		action, err := newTable(st, nil, source).decideRecovery(ctx)
		if err != nil || action != rollBackLoad {
			return wasPartial, err
		}
		wasPartial = true
		isRecovered := false
		err = tryWithLock(ctx, st, source, func(t *Table) error {
			isRecovered = true
			return t.Recover(ctx)
		})
		if err != nil || isRecovered {
			return true, err
		}
		select {
		case <-time.After(rollbackPollInterval):
		case <-ctx.Done():
			return true, ctx.Err()
		}
	}
}
