package sourcetable

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// A recoveryAction is a value of the SQL type audience.load_recovery, or empty if no load is pending.
type recoveryAction string

const (
	recordLoad   recoveryAction = "record"
	rollBackLoad recoveryAction = "roll_back"
)

// RecoverAll finishes or rolls back every pending load whose process no longer holds the write lock.
func RecoverAll(ctx context.Context, st *clickhouse.Store) error {
	rows, _ := st.PG.Query(ctx, "select source_name from audience.pending_load")
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, name := range names {
		recoveryErr := tryWithLock(ctx, st, name, func(t *Table) error { return t.Recover(ctx) })
		if !IsPartialAppend(recoveryErr) { // Users of that source get this error; it must not block other sources.
			err = errors.Join(err, recoveryErr)
		}
	}
	return err
}

// RecoverPendingLoad is [Table.Recover] for a caller whose transaction, lock, already holds the source's write lock.
func RecoverPendingLoad(ctx context.Context, st *clickhouse.Store, lock pgx.Tx, source string) error {
	return newTable(st, lock, source).Recover(ctx)
}

// Recover records, rolls back or discards the source's pending load, if it has one. It drops the staging table first:
// the drop waits for a running statement of the interrupted load, and fails one that has not started.
func (t *Table) Recover(ctx context.Context) error {
	var isPending bool
	err := t.lock.QueryRow(ctx, "select exists (select from audience.pending_load where source_name = $1)", t.source).Scan(&isPending)
	if err != nil || !isPending {
		return err
	}
	if err := t.dropTable(ctx, t.StagingName); err != nil {
		return err
	}
	action, err := t.decideRecovery(ctx)
	switch action {
	case recordLoad:
		err = t.RecordLoad(ctx)
	case rollBackLoad:
		err = t.rollBackAttachment(ctx)
	}
	if err != nil {
		return err
	}
	if err := t.dropTable(ctx, t.backupName); err != nil {
		return err
	}
	_, err = t.store.PG.Exec(ctx, "select audience.end_load($1)", t.source)
	return err
}

// decideRecovery returns the result of audience.decide_load_recovery. It is read-only and needs no lock.
func (t *Table) decideRecovery(ctx context.Context) (action recoveryAction, err error) {
	current, err := t.ReadState(ctx, t.Name)
	if err != nil {
		return "", err
	}
	err = t.store.PG.QueryRow(ctx, "select coalesce(audience.decide_load_recovery($1, $2, $3, $4)::text, '')",
		t.source, current.UUID, current.RowCount, current.LastBlock).Scan(&action)
	return action, err
}

func (t *Table) dropTable(ctx context.Context, table string) error {
	return t.store.CH.Exec(ctx, "DROP TABLE IF EXISTS "+t.store.Table(table)+" SYNC SETTINGS max_table_size_to_drop = 0")
}
