package fileload

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// keepEventColumns adds the properties column and the promoted columns to p. They survive every load, because rules
// refer to them. It fails if a column of the file has the name of one of them, or of a property that stored events
// have.
func (l *loader) keepEventColumns(ctx context.Context, p *loadPlan) error {
	p.eventColumns = l.existing.eventColumns
	var addedNames []string
	for _, column := range p.definitions {
		if slices.ContainsFunc(p.eventColumns, func(c sourcetable.Column) bool { return tabular.FoldName(c.Name) == tabular.FoldName(column.Name) }) {
			return fmt.Errorf("source %q fills the column %q from the properties of events: give the file's another name", l.Source, column.Name)
		}
		if !slices.ContainsFunc(l.existing.definitions, func(c sourcetable.Column) bool { return c.Name == column.Name }) {
			addedNames = append(addedNames, column.Name)
		}
	}
	propertiesIndex := slices.IndexFunc(p.eventColumns, sourcetable.Column.IsProperties)
	if propertiesIndex < 0 || len(p.copiedColumns) == 0 {
		return nil
	}
	name := p.eventColumns[propertiesIndex].Name
	p.copiedColumns = append(slices.Clip(p.copiedColumns), sourcetable.Column{Name: name})
	var params clickhouse.Params
	conflictingKeys, err := l.store.SelectStrings(ctx, fmt.Sprintf("SELECT toString(key) FROM %s ARRAY JOIN %s.keys AS key WHERE key IN %s LIMIT 1",
		l.store.Table(l.table.Name), clickhouse.Quote(name), params.Texts(addedNames)), params)
	if len(conflictingKeys) > 0 {
		return fmt.Errorf("the events of source %q have the property %s.%s: give the file's column another name", l.Source, name, conflictingKeys[0])
	}
	return err
}
