package fileload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// maxMonthlyPartitions is the largest number of monthly partitions. An insert writes one part for each partition that
// it touches, so a file with more months is partitioned by year.
const maxMonthlyPartitions = 240

// existingSource is the source as it is before the load.
type existingSource struct {
	client, time string
	definitions  []sourcetable.Column
	types        []tabular.Type
	isYearly     bool
	emailCase    tabular.EmailCase
	// eventColumns are the properties column and the columns promoted from it. Files never write them.
	eventColumns []sourcetable.Column
}

// A loadPlan describes the staging table and how it is published.
type loadPlan struct {
	columns      []tabular.Column
	definitions  []sourcetable.Column
	eventColumns []sourcetable.Column
	client, time string
	isYearly     bool
	// An append either attaches its parts to the source's table or, if a column changes, copies copiedColumns of the
	// existing rows into the staging table.
	attachesParts bool
	copiedColumns []sourcetable.Column
	// sharedColumns are the names of the source's columns that an appended file has too.
	sharedColumns    []string
	foldsExistingIDs bool
}

func parseType(sql string) (tabular.Type, error) {
	if sql == tabular.MapType {
		return tabular.Type{Kind: tabular.Map, Nullable: true}, nil
	}
	return tabular.ParseType(sql)
}

// readExistingColumns reads the columns of the existing table.
func (l *loader) readExistingColumns(ctx context.Context) error {
	e := l.existing
	columns, err := sourcetable.ListColumns(ctx, l.store, l.table.Name)
	if err != nil {
		return err
	}
	for _, column := range columns {
		if column.IsProperties() || column.Expression != "" {
			e.eventColumns = append(e.eventColumns, column)
		} else {
			e.definitions = append(e.definitions, column)
		}
	}
	if l.Mode != Append {
		return nil
	}
	if len(e.definitions) == 0 {
		return fmt.Errorf("the table of source %q is gone: load it again with --replace", l.Source)
	}
	for _, column := range e.definitions {
		t, err := parseType(column.Type)
		if err != nil {
			return fmt.Errorf("column %q: %w", column.Name, err)
		}
		// A text column of only nulls takes the file's type, unless the source also receives events.
		hasValues := true
		if t.Kind == tabular.Text && t.Nullable && len(e.eventColumns) == 0 {
			query := fmt.Sprintf("SELECT toBool(count()) FROM (SELECT 1 FROM %s WHERE %s IS NOT NULL LIMIT 1)", l.store.Table(l.table.Name), clickhouse.Quote(column.Name))
			if err := l.store.CH.QueryRow(ctx, query).Scan(&hasValues); err != nil {
				return err
			}
		}
		if !hasValues {
			t = tabular.Type{Nullable: true}
		} else if t.Kind == tabular.Text {
			l.Hints.Text = append(slices.Clip(l.Hints.Text), column.Name)
		}
		e.types = append(e.types, t)
	}
	return l.store.CH.QueryRow(ctx, `
		SELECT toBool(startsWith(partition_key, 'toYear(')) FROM system.tables
		WHERE database = {database:String} AND name = {table:String}`, clickhousego.Named("database", l.store.Database), clickhousego.Named("table", l.table.Name)).Scan(&e.isYearly)
}

func (l *loader) buildPlan(ctx context.Context, schema *tabular.Schema) (*loadPlan, error) {
	p := &loadPlan{columns: slices.Clone(schema.Columns), client: schema.Client, time: schema.Time, isYearly: schema.MonthCount > maxMonthlyPartitions}
	isAppending := l.isAppending()
	if isAppending {
		p.client, p.time, p.isYearly = l.existing.client, l.existing.time, p.isYearly || l.existing.isYearly
		if err := l.mergeColumns(ctx, p); err != nil {
			return nil, err
		}
	} else if l.existing != nil {
		l.inheritColumns(p)
	}
	for _, column := range p.columns {
		p.definitions = append(p.definitions, sourcetable.Column{Name: column.Name, Type: column.Type.SQL(l.zone.String())})
	}
	if isAppending {
		if err := l.planEmailFolding(ctx, p); err != nil {
			return nil, err
		}
		if p.attachesParts = slices.Equal(p.definitions, l.existing.definitions) && p.isYearly == l.existing.isYearly && !p.foldsExistingIDs; !p.attachesParts {
			p.copiedColumns = l.existing.definitions
		}
	}
	if l.existing != nil {
		return p, l.keepEventColumns(ctx, p)
	}
	return p, nil
}

// matchColumns returns, for each existing column, the index in columns of the column with that name, or -1.
func (e *existingSource) matchColumns(columns []tabular.Column) []int {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	fileIndexes := make([]int, len(e.definitions))
	for i, old := range e.definitions { // Exact matches first, so that "a" is not matched to "A".
		fileIndexes[i] = slices.Index(names, old.Name)
	}
	for i, old := range e.definitions {
		if found := tabular.FindColumn(names, old.Name); fileIndexes[i] < 0 && !slices.Contains(fileIndexes, found) {
			fileIndexes[i] = found
		}
	}
	return fileIndexes
}

// inheritColumns keeps rules valid across a replacement: a column keeps its existing name, and an empty column its
// existing type.
func (l *loader) inheritColumns(p *loadPlan) {
	for i, fileIndex := range l.existing.matchColumns(p.columns) {
		if fileIndex < 0 {
			continue
		}
		old, column := l.existing.definitions[i], &p.columns[fileIndex]
		for _, key := range []*string{&p.client, &p.time} {
			if *key == column.Name {
				*key = old.Name
			}
		}
		column.Name = old.Name
		if t, err := parseType(old.Type); err == nil && column.IsEmpty() {
			column.Type, _ = t.Widen(tabular.Type{Nullable: l.result.Rows > 0})
		}
	}
}

// mergeColumns makes the plan's columns the existing ones, widened to hold the file, and then the file's new ones.
func (l *loader) mergeColumns(ctx context.Context, p *loadPlan) error {
	var merged []tabular.Column
	var missing []string
	fileIndexes := l.existing.matchColumns(p.columns)
	for i, fileIndex := range fileIndexes {
		old := l.existing.definitions[i]
		var column tabular.Column
		if fileIndex >= 0 {
			column, p.sharedColumns = p.columns[fileIndex], append(p.sharedColumns, old.Name)
		} else {
			l.addNotef("the file has no column %q, which is empty in its rows", old.Name)
			if !l.existing.types[i].Nullable {
				missing = append(missing, old.Name)
			}
		}
		if column.IsEmpty() {
			column.Type = tabular.Type{Nullable: l.result.Rows > 0}
		}
		var err error
		if column.Type, err = l.widenColumn(ctx, old, l.existing.types[i], column); err != nil {
			return err
		}
		column.Name = old.Name
		merged = append(merged, column)
	}
	for fileIndex, column := range p.columns {
		if slices.Contains(fileIndexes, fileIndex) {
			continue
		}
		if len(missing) > 0 {
			return fmt.Errorf("the file lacks the column %q and has a new one, %q: if it was renamed, rename it back", missing[0], column.Name)
		}
		l.addNotef("column %q is new, and empty in the earlier rows", column.Name)
		column.Type.Nullable = true
		merged = append(merged, column)
	}
	p.columns = merged
	return nil
}

// widenColumn returns the type that holds both an existing column and the file's.
func (l *loader) widenColumn(ctx context.Context, old sourcetable.Column, t tabular.Type, column tabular.Column) (tabular.Type, error) {
	zone := l.zone.String()
	wider, ok := t.Widen(column.Type)
	if ok && wider.SQL(zone) != old.Type && (t.Kind == tabular.Integer || t.Kind == tabular.Decimal) {
		// The required precision depends on the stored values, not on the range of their type.
		var minimum, maximum string
		query := fmt.Sprintf("SELECT toString(minOrDefault(assumeNotNull(%[1]s))), toString(maxOrDefault(assumeNotNull(%[1]s))) FROM %[2]s",
			clickhouse.Quote(old.Name), l.store.Table(l.table.Name))
		if err := l.store.CH.QueryRow(ctx, query).Scan(&minimum, &maximum); err != nil {
			return wider, err
		}
		for _, number := range []string{minimum, maximum} {
			integerDigits, _, _ := strings.Cut(strings.TrimPrefix(number, "-"), ".")
			t.Digits, t.Negative = max(t.Digits, len(integerDigits)), t.Negative || strings.HasPrefix(number, "-")
		}
		wider, ok = t.Widen(column.Type)
	}
	if !ok {
		return wider, fmt.Errorf("%s does not fit source %q, where the column holds %s",
			cmp.Or(column.Cause, fmt.Sprintf("column %q, which holds %s,", column.Name, column.Type.Kind)), l.Source, t.Kind)
	}
	if wider.Kind == tabular.Time && wider.Scale > 6 {
		hasLateYear := column.Type.HasLateYear
		if !hasLateYear && t.Wide && t.Scale <= 6 {
			query := fmt.Sprintf("SELECT toBool(countIf(toYear(%s) >= %d)) FROM %s", clickhouse.Quote(old.Name), tabular.LateYear, l.store.Table(l.table.Name))
			if err := l.store.CH.QueryRow(ctx, query).Scan(&hasLateYear); err != nil {
				return wider, err
			}
		}
		if hasLateYear {
			return wider, fmt.Errorf("column %q cannot hold both nanoseconds and years from %d: cut the times to microseconds", old.Name, tabular.LateYear)
		}
	}
	if wider.SQL(zone) != old.Type {
		l.addNotef("column %q widens from %s to %s", old.Name, old.Type, wider.SQL(zone))
	}
	return wider, nil
}

func (l *loader) addNotef(format string, arguments ...any) {
	l.result.Notes = append(l.result.Notes, fmt.Sprintf(format, arguments...))
}
