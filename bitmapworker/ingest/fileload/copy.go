package fileload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// copyExistingRows copies the source's rows into the staging table, and sets l.copiedRowCount to the expected number of
// copied rows.
func (l *loader) copyExistingRows(ctx context.Context, p *loadPlan) error {
	if len(p.copiedColumns) == 0 {
		return nil
	}
	if err := l.table.ApplyLightweightDeletes(ctx); err != nil {
		return err
	}
	before, err := l.table.ReadState(ctx, l.table.Name)
	if err != nil {
		return err
	}
	var names, values []string
	for _, column := range p.copiedColumns {
		names, values = append(names, clickhouse.Quote(column.Name)), append(values, p.formatConversion(column.Name))
	}
	err = l.store.CH.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s",
		l.store.Table(l.table.StagingName), strings.Join(names, ", "), strings.Join(values, ", "), l.store.Table(l.table.Name)))
	if err != nil {
		return err
	}
	after, err := l.table.ReadState(ctx, l.table.Name)
	if l.copiedRowCount = before.RowCount; err != nil || after.RowCount >= before.RowCount {
		return err
	}
	// A concurrent erasure deleted rows, so any count from after.RowCount to before.RowCount is valid.
	staged, err := l.table.ReadState(ctx, l.table.StagingName)
	l.copiedRowCount = min(max(staged.RowCount-uint64(l.result.Rows), after.RowCount), before.RowCount)
	return err
}

// formatConversion returns the SQL expression that converts an existing column to its type in the staging table.
func (p *loadPlan) formatConversion(name string) string {
	expression := clickhouse.Quote(name)
	i := slices.IndexFunc(p.copiedColumns, func(c sourcetable.Column) bool { return c.Name == name })
	if i < 0 || p.copiedColumns[i].Type == "" { // Nothing is copied, or this is the column of events' properties.
		return expression
	}
	switch newType := p.definitions[i].Type; newType {
	case p.copiedColumns[i].Type:
	case tabular.MapType: // Only a column of nulls becomes a map.
		expression = "CAST(map() AS " + newType + ")"
	default:
		expression = "CAST(" + expression + " AS " + newType + ")"
	}
	if name == p.client && p.foldsExistingIDs {
		return fmt.Sprintf("if(%s, lowerUTF8(%s), %[2]s)", formatUpperCaseEmailTest(expression), expression)
	}
	return expression
}
