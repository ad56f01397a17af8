package source

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// tableDescription is a table's engine and columns. It is valid until the definition of the table, or of one that it
// wraps, changes.
type tableDescription struct {
	plan.ReadMode

	Columns []column `json:"columns"`

	table   tableInfo
	storage *storage
	// shadowsPartColumns is true if a column is named _part or _part_offset, like the virtual columns that select
	// parts.
	shadowsPartColumns bool
}

// column is a row of audience.source_column.
type column struct {
	Name       string           `json:"name"`
	Type       string           `json:"type"`
	Kind       plan.Kind        `json:"kind"`
	Scale      int              `json:"scale"`
	Min        *decimal.Decimal `json:"min_value"`
	Max        *decimal.Decimal `json:"max_value"`
	Expression string           `json:"expression,omitempty"`

	inPartitionKey bool
	dependencies   dependencies
}

// Expression defines a column that a table does not have.
type Expression struct {
	Name string `json:"name"`
	Text string `json:"expression"`
}

func newColumn(name, typeName string) column {
	parsed := plan.ParseType(typeName)
	c := column{Name: name, Type: typeName, Kind: parsed.Kind, Scale: parsed.Scale}
	if low, high := parsed.Range(); low != nil {
		unscale := func(n *big.Int) *decimal.Decimal { return new(decimal.NewFromBigInt(n, int32(-c.Scale))) }
		c.Min, c.Max = unscale(low), unscale(high)
	}
	return c
}

func (d *tableDescription) findColumn(name string) *column {
	if i := slices.IndexFunc(d.Columns, func(c column) bool { return c.Name == name }); i >= 0 {
		return &d.Columns[i]
	}
	return nil
}

func getTableName(source plan.Source) tableName { return tableName{source.Database, source.Table} }

// describeTable reads a table's engine and columns, all from one server. An expression that ClickHouse rejects becomes
// a column of kind [plan.Other], with the error message as its Type.
func describeTable(ctx context.Context, store *clickhouse.Store, source plan.Source, expressions []Expression) (*tableDescription, error) {
	d := new(tableDescription)
	return d, store.OnOneConnection(ctx, func(ctx context.Context) error {
		var params clickhouse.Params
		condition := fmt.Sprintf("database = %s and name = %s", params.Text(source.Database), params.Text(source.Table))
		tables, err := selectTables(ctx, store, location{}, condition, params)
		if err != nil {
			return err
		} else if len(tables) == 0 {
			return newTableNotFoundError(source)
		}
		d.table = tables[0]
		if d.storage, err = resolveStorage(ctx, store, &d.table); err != nil {
			return fmt.Errorf("source %q: %w", source.Name, err)
		}
		d.ReadMode = d.storage.mode
		return d.describeColumns(ctx, store, source, expressions)
	})
}

// columnInfo is a row of system.columns on one server.
type columnInfo struct {
	Name, Type     string
	DefaultKind    string `json:"default_kind"`
	Expression     string `json:"default_expression"`
	InPartitionKey bool   `json:"in_partition_key"`
}

func selectColumns(ctx context.Context, store *clickhouse.Store, table storedTable) ([]columnInfo, error) {
	var params clickhouse.Params
	query := `select name, type, default_kind, default_expression, toBool(is_in_partition_key) as in_partition_key
		from system.columns where ` + matchTable(&params, table.tableName) + " order by position"
	return table.location.selectRows[columnInfo](ctx, store, query, params)
}

func (d *tableDescription) describeColumns(ctx context.Context, store *clickhouse.Store, source plan.Source, expressions []Expression) error {
	localColumns, err := selectColumns(ctx, store, storedTable{tableName: getTableName(source)})
	if err != nil {
		return err
	}
	// allColumns includes the columns of the shards' tables. storedColumns are those of the tables that have the parts.
	allColumns, storedColumns := localColumns, localColumns
	if parts := d.storage.parts; parts != nil && parts.location.isRemote() {
		if storedColumns, err = selectColumns(ctx, store, *parts); err != nil {
			return err
		}
		allColumns = slices.Concat(localColumns, storedColumns)
	}
	// A column must be in the partition key on every server. If shards differ, the date ranges in system.parts are not
	// used.
	isInPartitionKey := func(name string) bool {
		return slices.ContainsFunc(storedColumns, func(c columnInfo) bool { return c.Name == name }) &&
			!slices.ContainsFunc(storedColumns, func(c columnInfo) bool { return c.Name == name && !c.InPartitionKey })
	}
	for _, c := range localColumns {
		if c.DefaultKind != "EPHEMERAL" {
			d.Columns = append(d.Columns, newColumn(c.Name, c.Type))
			d.findColumn(c.Name).inPartitionKey = isInPartitionKey(c.Name)
		}
	}

	var names []string
	var computed []computedColumn
	for i, c := range allColumns {
		names = append(names, c.Name)
		// A column of the partition key cannot be added later, so every part stores it.
		if c.Expression != "" && !isInPartitionKey(c.Name) && !slices.Contains(allColumns[:i], c) {
			isStored := c.DefaultKind == "DEFAULT" || c.DefaultKind == "MATERIALIZED"
			computed = append(computed, computedColumn{name: c.Name, expression: c.Expression, isStored: isStored})
		}
	}
	d.shadowsPartColumns = slices.Contains(names, "_part") || slices.Contains(names, "_part_offset")
	if d.Sign != "" && d.findColumn(d.Sign) == nil {
		return failure.NewPermanentError("source %q: table %s lacks the sign column %q of the VersionedCollapsingMergeTree that it reads; add that column",
			source.Name, getTableName(source), d.Sign)
	}
	for _, expression := range expressions {
		if d.findColumn(expression.Name) != nil {
			continue // A column that was added to the table takes precedence.
		}
		c, err := describeExpression(ctx, store, source, expression)
		if err != nil {
			return err
		}
		if d.Columns = append(d.Columns, c); c.Kind != plan.Other {
			computed = append(computed, computedColumn{name: c.Name, expression: c.Expression})
		}
	}
	if d.storage.parts == nil {
		return nil
	}
	err = analyzeExpressions(ctx, store, computed, slices.Compact(slices.Sorted(slices.Values(names))))
	for i := range d.Columns {
		d.Columns[i].dependencies = findDependencies(computed, d.Columns[i].Name)
	}
	return err
}

func newTableNotFoundError(source plan.Source) error {
	return failure.NewPermanentError("source %q: ClickHouse has no table %s.%s, or Muster's user may not read it",
		source.Name, source.Database, source.Table)
}

func describeExpression(ctx context.Context, store *clickhouse.Store, source plan.Source, expression Expression) (column, error) {
	// An aggregate of no rows gives a row, even if the table has none.
	types, err := store.SelectStrings(ctx, fmt.Sprintf("select toTypeName(groupArray(tuple((%s)))) from %s where 0",
		expression.Text, sqlgen.QuoteTable(source)), nil)
	c := column{Name: expression.Name, Kind: plan.Other}
	if exception, ok := errors.AsType[*clickhouse.Error](err); ok {
		c.Type = exception.Error()
	} else if err != nil {
		return c, err
	} else {
		c = newColumn(expression.Name, strings.TrimSuffix(strings.TrimPrefix(types[0], "Array(Tuple("), "))"))
	}
	c.Expression = expression.Text
	return c, nil
}

// checkColumns fails unless each column of read has the type and expression that the rule was compiled for.
func (d *tableDescription) checkColumns(read plan.Read) error {
	source := read.Source
	for _, used := range read.Columns {
		switch current := d.findColumn(used.Name); {
		case current == nil:
			return failure.NewPermanentError("source %q: column %q is no longer in table %s.%s",
				source.Name, used.Name, source.Database, source.Table)
		case current.Kind == plan.Other && current.Expression != "":
			return failure.NewPermanentError("source %q: the expression of column %q is no longer valid: %s", source.Name, used.Name, current.Type)
		case current.Type != used.Type || current.Expression != used.Expression:
			return failure.NewPermanentError("source %q: column %q has changed from %s to %s; "+
				"the source now has the new type, so check the rule and retry", source.Name, used.Name, used.Type, current.Type)
		}
	}
	return nil
}

// isPartitionedBy reports whether system.parts has each part's range of timeColumn. That requires timeColumn to be the
// only time column of the partition key, and to be a Date or DateTime that is not nullable.
func (d *tableDescription) isPartitionedBy(timeColumn *plan.Column) bool {
	for _, c := range d.Columns {
		isTime := c.Kind == plan.Date || c.Kind == plan.Time
		if isTime && c.inPartitionKey != (c.Name == timeColumn.Name) {
			return false
		}
	}
	valueType := timeColumn.ValueType()
	return !valueType.Nullable && (valueType.Name == "Date" || valueType.Name == "DateTime")
}
