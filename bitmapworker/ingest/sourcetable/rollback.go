package sourcetable

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// A partialAppendError means that rows of an interrupted append were merged with earlier rows, and that there is no
// intact backup: the append was begun by release 0.2.0 or earlier, or ClickHouse has lost the backup's parts.
type partialAppendError struct{ source string }

func (e *partialAppendError) Error() string {
	return fmt.Sprintf("source %q holds part of a file whose append was interrupted, and has no backup to restore: load it again with --replace",
		e.source)
}

func (*partialAppendError) Permanent() bool { return true }

func IsPartialAppend(err error) bool {
	_, ok := errors.AsType[*partialAppendError](err)
	return ok
}

type tablePart struct {
	Name      string
	Partition string
	MinBlock  int64 `json:"min_block"`
	Rows      uint64
}

func (t *Table) listParts(ctx context.Context, table string) ([]tablePart, error) {
	var params clickhouse.Params
	return t.store.Select[tablePart](ctx, fmt.Sprintf(`
		SELECT name, partition_id AS partition, min_block_number AS min_block, rows FROM system.parts
		WHERE database = %s AND table = %s AND active`, params.Text(t.store.Database), params.Text(table)), params)
}

// readBackup returns the row count of each partition of the backup, by its ID, or nil if their total is not expectedRowCount.
func (t *Table) readBackup(ctx context.Context, expectedRowCount uint64) (map[string]uint64, error) {
	parts, err := t.listParts(ctx, t.backupName)
	rowCounts, total := map[string]uint64{}, uint64(0)
	for _, part := range parts {
		rowCounts[part.Partition] += part.Rows
		total += part.Rows
	}
	if total != expectedRowCount {
		return nil, err
	}
	return rowCounts, err
}

// BackUpPartitions hard-links into the backup table each partition that the staged rows add to, and returns its row
// count. Without it, an attached part that ClickHouse merges with older ones could not be rolled back.
func (t *Table) BackUpPartitions(ctx context.Context) (rowCount uint64, err error) {
	var params clickhouse.Params
	partitions, err := t.store.SelectStrings(ctx, fmt.Sprintf(`
		SELECT partition_id FROM system.parts WHERE database = %s AND table IN %s AND active
		GROUP BY partition_id HAVING uniqExact(table) = 2`, params.Text(t.store.Database), params.Texts([]string{t.Name, t.StagingName})), params)
	if err != nil || len(partitions) == 0 {
		return 0, err
	}
	if err := t.store.CH.Exec(ctx, "CREATE TABLE "+t.store.Table(t.backupName)+" AS "+t.store.Table(t.Name)); err != nil {
		return 0, err
	}
	commands := make([]string, len(partitions))
	for i, partition := range partitions {
		commands[i] = fmt.Sprintf("ATTACH PARTITION ID '%s' FROM %s", partition, t.store.Table(t.Name))
	}
	if err := t.alterTable(ctx, t.backupName, commands); err != nil {
		return 0, err
	}
	backup, err := t.ReadState(ctx, t.backupName)
	return backup.RowCount, err
}

// rollBackAttachment removes the rows that an unfinished attachment left. It drops the parts that are newer than the
// attachment, then restores each partition that still differs from its backup. If interrupted, it can be repeated.
func (t *Table) rollBackAttachment(ctx context.Context) (err error) {
	// An attempt fails if ClickHouse merges a part between listing and dropping it.
	const maxAttempts = 3
	for range maxAttempts {
		if err = t.tryRollback(ctx); err == nil {
			break
		}
	}
	return err
}

func (t *Table) tryRollback(ctx context.Context) error {
	var lastBlock int64
	var backupRowCount uint64
	if err := t.store.PG.QueryRow(ctx, "select * from audience.begin_load_rollback($1)", t.source).Scan(&lastBlock, &backupRowCount); err != nil {
		return err
	}
	parts, err := t.listParts(ctx, t.Name)
	if err != nil {
		return err
	}
	backup, err := t.readBackup(ctx, backupRowCount)
	if err != nil {
		return err
	}
	var commands []string
	remaining := map[string]uint64{}
	for _, part := range parts {
		if part.MinBlock > lastBlock {
			commands = append(commands, fmt.Sprintf("DROP PART '%s'", part.Name))
		} else {
			remaining[part.Partition] += part.Rows
		}
	}
	for partition, rowCount := range backup {
		if remaining[partition] != rowCount {
			commands = append(commands, fmt.Sprintf("REPLACE PARTITION ID '%s' FROM %s", partition, t.store.Table(t.backupName)))
		}
	}
	if err := t.alterTable(ctx, t.Name, commands); err != nil {
		return err
	}

	current, err := t.ReadState(ctx, t.Name)
	if err != nil {
		return err
	}
	var isFinished bool
	if err := t.store.PG.QueryRow(ctx, "select audience.finish_load_rollback($1, $2)", t.source, current.RowCount).Scan(&isFinished); err != nil || isFinished {
		return err
	}
	return &partialAppendError{t.source}
}

func (t *Table) alterTable(ctx context.Context, table string, commands []string) error {
	if len(commands) == 0 {
		return nil
	}
	return t.store.CH.Exec(ctx, "ALTER TABLE "+t.store.Table(table)+" "+strings.Join(commands, ", ")+
		" SETTINGS max_partition_size_to_drop = 0")
}
