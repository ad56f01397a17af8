package sourcetable

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// PropertiesType is the type of the column in which events keep the properties that have no column of their own.
const PropertiesType = "Map(LowCardinality(String), String)"

// A Column is a column of a source's table. Type is a ClickHouse type.
type Column struct {
	Name, Type string
	// Expression is the MATERIALIZED expression of a column that was promoted from a property, or empty.
	Expression string
}

// ListColumns returns the columns of a table in Muster's database, or none if the table does not exist.
func ListColumns(ctx context.Context, st *clickhouse.Store, table string) ([]Column, error) {
	var params clickhouse.Params
	return st.Select[Column](ctx, fmt.Sprintf(`
		SELECT name, type, if(default_kind = 'MATERIALIZED', default_expression, '') AS expression FROM system.columns
		WHERE database = %s AND table = %s ORDER BY position`, params.Text(st.Database), params.Text(table)), params)
}

// IsProperties reports whether the column holds the properties of events.
func (c Column) IsProperties() bool { return c.Type == PropertiesType }

func (c Column) formatDefinition() string {
	if c.Expression != "" {
		return clickhouse.Quote(c.Name) + " " + c.Type + " MATERIALIZED " + c.Expression
	}
	return clickhouse.Quote(c.Name) + " " + c.Type
}

// A Definition describes a table to create.
type Definition struct {
	Columns []Column
	// Client and Time are column names. Time may be empty.
	Client, Time string
	// IsYearly partitions the table by year instead of by month.
	IsYearly bool
}

// SQL returns the part of CREATE TABLE that follows the table's name. Rows are ordered by client, which every condition
// groups by. Merged parts are fsynced, so the parts that they replace (events create many) can be deleted after 10
// seconds.
func (d Definition) SQL() string {
	var columns []string
	for _, column := range d.Columns {
		columns = append(columns, column.formatDefinition())
	}
	partition, order := "tuple()", clickhouse.Quote(d.Client)
	if d.Time != "" {
		partition, order = "toYYYYMM("+clickhouse.Quote(d.Time)+")", order+", "+clickhouse.Quote(d.Time)
	}
	if d.Time != "" && d.IsYearly {
		partition = "toYear(" + clickhouse.Quote(d.Time) + ")"
	}
	return fmt.Sprintf(`(%s) ENGINE = MergeTree PARTITION BY %s ORDER BY (%s)
		SETTINGS allow_nullable_key = 1, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
			old_parts_lifetime = 10`,
		strings.Join(columns, ", "), partition, order)
}
