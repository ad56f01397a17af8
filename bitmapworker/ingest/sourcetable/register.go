package sourcetable

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/source"
)

// RecordLoad records a published load and the table's columns in the catalog, in one transaction.
func (t *Table) RecordLoad(ctx context.Context) error {
	return pgx.BeginFunc(ctx, t.store.PG, func(tx pgx.Tx) error {
		var client, time string
		err := tx.QueryRow(ctx, "select client_column, coalesce(time_column, '') from audience.pending_load where source_name = $1",
			t.source).Scan(&client, &time)
		if err != nil {
			return err
		}
		if err := t.Register(ctx, tx, t.Name, client, time); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, "select audience.record_load($1)", t.source)
		return err
	})
}

// Register records tableName, which is Name or StagingName, and its columns as the source in the catalog.
func (t *Table) Register(ctx context.Context, tx pgx.Tx, tableName, client, time string) error {
	return source.Register(ctx, t.store, tx, source.Spec{
		Name: t.source, Database: t.store.Database, Table: tableName, Client: client, Time: time, Owned: true,
	})
}
