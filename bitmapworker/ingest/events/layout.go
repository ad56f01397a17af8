package events

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// The names of the two columns that every source of events has.
const (
	idColumn         = "event_id"
	propertiesColumn = "properties"
)

// noColumn is the index of a column that the table does not have.
const noColumn = -1

// A layout describes the table's columns that events write. It is immutable.
type layout struct {
	catalogEntry
	definition string
	zone       *time.Location

	columns                         []column
	names                           []string
	indexByFoldedName               map[string]int
	clientIndex, timeIndex, idIndex int
	// propertiesName is the name of the properties column, or empty if the table has none yet.
	propertiesName string
	// allColumns also includes the properties column and the promoted columns.
	allColumns []sourcetable.Column
}

type column struct {
	tabular.Type
	name string
	// sqlType is the ClickHouse type.
	sqlType string
}

func readLayout(ctx context.Context, st *clickhouse.Store, e catalogEntry, definition string) (_ *layout, err error) {
	l := &layout{catalogEntry: e, definition: definition, indexByFoldedName: map[string]int{}}
	if l.zone, err = time.LoadLocation(e.zone); err != nil {
		return nil, err
	}
	if l.allColumns, err = sourcetable.ListColumns(ctx, st, e.table); err != nil {
		return nil, err
	}
	for _, c := range l.allColumns {
		if c.IsProperties() {
			l.propertiesName = c.Name
		} else if t, err := tabular.ParseType(c.Type); err == nil && c.Expression == "" {
			l.columns, l.names = append(l.columns, column{t, c.Name, c.Type}), append(l.names, c.Name)
		}
	}
	for i, name := range slices.Backward(l.names) {
		l.indexByFoldedName[tabular.FoldName(name)] = i
	}
	l.clientIndex, l.timeIndex, l.idIndex = slices.Index(l.names, e.client), slices.Index(l.names, e.time), l.findColumn(idColumn)
	if l.clientIndex == noColumn {
		return nil, failure.NewPermanentError("source %q: its table has lost the client column %q", e.source, e.client)
	}
	if l.idIndex != noColumn && l.columns[l.idIndex].Kind != tabular.Text && l.columns[l.idIndex].Kind != tabular.Integer {
		return nil, failure.NewPermanentError("source %q: column %q holds %s, and so cannot hold the ids of events",
			e.source, l.names[l.idIndex], l.columns[l.idIndex].Kind)
	}
	return l, nil
}

// findColumn is [tabular.FindColumn] without folding every column's name each time.
func (l *layout) findColumn(name string) int {
	folded, ok := l.indexByFoldedName[tabular.FoldName(name)]
	if !ok {
		return noColumn
	}
	return max(folded, slices.Index(l.names, name))
}

// formatAddColumnCommands returns the ALTER commands that add the id and properties columns to a table without them.
func (l *layout) formatAddColumnCommands() (commands []string) {
	if l.idIndex == noColumn {
		commands = append(commands, "add column "+clickhouse.Quote(idColumn)+" Nullable(String)")
	}
	if l.propertiesName == "" {
		commands = append(commands, "add column "+clickhouse.Quote(tabular.MakeUniqueName(l.names, propertiesColumn))+" "+sourcetable.PropertiesType)
	}
	return commands
}

// formatNullableCommands returns the ALTER commands that make a column Nullable if requests have a null in it.
// Otherwise ClickHouse would store a zero that no sender supplied.
func (l *layout) formatNullableCommands(requests []*request) (commands []string) {
	for i, c := range l.columns {
		if c.Nullable || !slices.ContainsFunc(requests, func(r *request) bool { return slices.Contains(r.rows.columns[i].Nulls, 1) }) {
			continue
		}
		nullableType := "Nullable(" + c.sqlType + ")"
		if c.LowCardinality {
			nullableType = "LowCardinality(Nullable(String))"
		}
		commands = append(commands, fmt.Sprintf("modify column %s %s", clickhouse.Quote(c.name), nullableType))
	}
	return commands
}
