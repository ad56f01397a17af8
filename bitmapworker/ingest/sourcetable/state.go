package sourcetable

import (
	"context"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

const activePartsCondition = "database = {database:String} AND table = {table:String} AND active"

// A State shows whether a load was published: an exchange changes UUID, and an attachment changes RowCount.
type State struct {
	UUID      *string // nil if the table does not exist
	RowCount  uint64
	LastBlock int64 // the highest block number of any active part
	PartCount uint64
}

// ReadState reads the state of one of the source's tables. It queries metadata only, which no limit or row filter in
// the ClickHouse user's profile truncates.
func (t *Table) ReadState(ctx context.Context, tableName string) (state State, err error) {
	err = t.store.CH.QueryRow(ctx, `
		SELECT (SELECT anyOrNull(toString(uuid)) FROM system.tables WHERE database = {database:String} AND name = {table:String}),
			sum(rows), max(max_block_number), count()
		FROM system.parts WHERE `+activePartsCondition,
		t.bindTableName(tableName)...).Scan(&state.UUID, &state.RowCount, &state.LastBlock, &state.PartCount)
	return state, err
}

// bindTableName returns the query parameters {database} and {table}.
func (t *Table) bindTableName(tableName string) []any {
	return []any{clickhousego.Named("database", t.store.Database), clickhousego.Named("table", tableName)}
}

// ApplyLightweightDeletes removes the rows that DELETE FROM has only masked, which State.RowCount includes.
func (t *Table) ApplyLightweightDeletes(ctx context.Context) error {
	var partCount uint64
	err := t.store.CH.QueryRow(ctx, "SELECT count() FROM system.parts WHERE has_lightweight_delete AND "+activePartsCondition, t.bindTableName(t.Name)...).Scan(&partCount)
	if err != nil || partCount == 0 {
		return err
	}
	return t.store.CH.Exec(ctx, "ALTER TABLE "+t.store.Table(t.Name)+" APPLY DELETED MASK SETTINGS mutations_sync = 2")
}
