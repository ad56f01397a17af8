package fileload

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

// A publicationMethod is a value of the SQL type audience.load_method.
type publicationMethod string

const (
	renameTable    publicationMethod = "rename"
	exchangeTables publicationMethod = "exchange"
	attachParts    publicationMethod = "attach"
)

// publish makes the staged rows the source's, if audience.begin_load_publication finds that their count is right.
func (l *loader) publish(ctx context.Context, p *loadPlan, digest []byte) error {
	staged, err := l.table.ReadState(ctx, l.table.StagingName)
	if err != nil {
		return err
	}
	var backupRowCount uint64
	if p.attachesParts && staged.PartCount > 1 { // A single part is attached atomically.
		if backupRowCount, err = l.table.BackUpPartitions(ctx); err != nil {
			return fmt.Errorf("back up the partitions that the file adds to: %w", err)
		}
	}
	before, err := l.table.ReadState(ctx, l.table.Name)
	if err != nil {
		return err
	}
	var lastBlock *int64
	if p.attachesParts {
		lastBlock = &before.LastBlock
	}

	// Cancellation after this point would leave the outcome unknown to the user.
	ctx = context.WithoutCancel(ctx)
	if err := l.table.CheckLock(ctx); err != nil {
		return err
	}
	var method publicationMethod
	err = l.store.PG.QueryRow(ctx, `
		select audience.begin_load_publication($1, $2, $3, $4, $5, $6, nullif($7, ''), nullif($8, ''), $9, $10, $11, $12, $13, $14, $15)`,
		l.Source, digest, strings.ToValidUTF8(filepath.Base(l.Path), "?"), l.result.Rows, l.Mode == Replace, p.client, p.time,
		string(l.Hints.EmailCase), l.copiedRowCount, staged.UUID, staged.RowCount, before.UUID, before.RowCount, lastBlock, backupRowCount,
	).Scan(&method)
	if err != nil {
		return err
	}
	statements := map[publicationMethod]string{
		renameTable:    "RENAME TABLE %s TO %s",
		exchangeTables: "EXCHANGE TABLES %s AND %s",
		// The table keeps its UUID and its existing parts, so their index segments stay valid.
		attachParts: "ALTER TABLE %[2]s ATTACH PARTITION ALL FROM %[1]s",
	}
	if err := l.store.CH.Exec(ctx, fmt.Sprintf(statements[method], l.store.Table(l.table.StagingName), l.store.Table(l.table.Name))); err != nil {
		return err
	}
	return l.table.RecordLoad(ctx)
}
