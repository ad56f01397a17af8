package fileload

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// Duplicates says what an append does with a row that equals one of the source in all the columns that they share.
// The zero value keeps such rows if they look coincidental, and refuses a file that overlaps the source.
type Duplicates string

// The values of Duplicates.
const (
	KeepDuplicates Duplicates = "keep"
	SkipDuplicates Duplicates = "skip"
)

// duplicateSampleRows selects the rows that are compared by default: all those of the clients of this many rows. The
// clients are adjacent in the sort order, so the comparison reads few granules of a source of any size.
const duplicateSampleRows = 1000

// handleDuplicates applies Request.Duplicates to the staged rows of an append.
func (l *loader) handleDuplicates(ctx context.Context, p *loadPlan) error {
	if !l.isAppending() || l.Duplicates == KeepDuplicates {
		return nil
	}
	var stagedColumns, existingColumns []string
	for _, name := range p.sharedColumns {
		stagedColumns, existingColumns = append(stagedColumns, clickhouse.Quote(name)), append(existingColumns, p.formatConversion(name))
	}
	hash := func(columns []string) string {
		return "sipHash128(toString(tuple(" + strings.Join(columns, ", ") + ")))"
	}
	staging, table := l.store.Table(l.table.StagingName), l.store.Table(l.table.Name)
	selectExistingHashes := "SELECT " + hash(existingColumns) + " FROM " + table
	isInOverlap, isInStagedRange := "true", "true"
	if p.time != "" {
		const isInRange = "ifNull(%s BETWEEN (SELECT min(%[2]s) FROM %[3]s) AND (SELECT max(%[2]s) FROM %[3]s), true)"
		isInOverlap = fmt.Sprintf(isInRange, clickhouse.Quote(p.time), p.formatConversion(p.time), table)
		isInStagedRange = fmt.Sprintf(isInRange, p.formatConversion(p.time), clickhouse.Quote(p.time), staging)
	}
	if l.Duplicates == SkipDuplicates {
		return l.deleteStagedRows(ctx, fmt.Sprintf("%s IN (%s WHERE %s)", hash(stagedColumns), selectExistingHashes, isInStagedRange))
	}

	client := clickhouse.Quote(p.client)
	sample := fmt.Sprintf("(SELECT %s FROM %s WHERE %s AND %[1]s IS NOT NULL ORDER BY %[1]s LIMIT %[4]d)", client, staging, isInOverlap, duplicateSampleRows)
	var comparedCount, duplicateCount uint64
	err := l.store.CH.QueryRow(ctx, fmt.Sprintf("SELECT count(), countIf(%s IN (%s WHERE %s AND %s IN %s)) FROM %s WHERE %s AND %s IN %[5]s",
		hash(stagedColumns), selectExistingHashes, isInStagedRange, p.formatConversion(p.client), sample, staging, isInOverlap, client),
	).Scan(&comparedCount, &duplicateCount)
	if err != nil || duplicateCount == 0 {
		return err
	}
	summary := fmt.Sprintf("source %q already has %d of the %s compared", l.Source, duplicateCount, english.Plural(int(comparedCount), "row", ""))
	if duplicateCount*2 > comparedCount {
		return fmt.Errorf("the file overlaps an earlier one, as %s: --duplicates skip leaves such rows out, and --duplicates keep loads them again", summary)
	}
	l.addNotef("%s, which are loaded again; --duplicates skip leaves such rows out", summary)
	return nil
}

func (l *loader) deleteStagedRows(ctx context.Context, condition string) error {
	before, err := l.table.ReadState(ctx, l.table.StagingName)
	if err != nil {
		return err
	}
	if err := l.store.CH.Exec(ctx, "ALTER TABLE "+l.store.Table(l.table.StagingName)+" DELETE WHERE "+condition+" SETTINGS mutations_sync = 2"); err != nil {
		return err
	}
	after, err := l.table.ReadState(ctx, l.table.StagingName)
	if deletedCount := int(before.RowCount - after.RowCount); err == nil && deletedCount > 0 {
		l.result.Rows -= int64(deletedCount)
		l.addNotef("left out %s that source %q already has", english.Plural(deletedCount, "row", ""), l.Source)
	}
	return err
}
