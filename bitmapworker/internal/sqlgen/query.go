// Package sqlgen writes the ClickHouse SQL for the rows and columns of a plan.
// Names are quoted, and every value from a rule becomes a parameter.
package sqlgen

import (
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Builder writes the parts of one query and collects its parameters.
type Builder struct {
	clickhouse.Params

	Zone plan.Zone
}

// QuoteTable returns a source's quoted name.
func QuoteTable(source plan.Source) string {
	return clickhouse.Quote(source.Database) + "." + clickhouse.Quote(source.Table)
}

// From returns the FROM and WHERE clauses that select the rows that have a client id and satisfy extraConditions.
func (b *Builder) From(rows plan.RowFilter, extraConditions ...string) string {
	table := QuoteTable(rows.Source)
	if rows.Source.Final {
		table += " final"
	}
	var conditions []string
	if client := rows.Source.Client; client != nil {
		conditions = append(conditions, b.isSet(client))
	}
	if rows.Source.Time != nil {
		conditions = append(conditions, b.Window(rows.Source.Time, rows.Window))
	}
	conditions = append(conditions, b.Predicates(rows.Where))
	if rows.Source.Sign != "" {
		conditions = append(conditions, clickhouse.Quote(rows.Source.Sign)+" > 0")
	}
	condition := And(append(conditions, extraConditions...))
	if rows.Source.FilterAfterFinal {
		condition = "identity(" + condition + ")" // index analysis does not look into it
		condition = And([]string{condition, b.getPruningWindow(rows)})
	}
	return " from " + table + " where " + condition
}

// getPruningWindow returns a condition that holds for every version of each row in the window, so that it may prune parts.
func (b *Builder) getPruningWindow(rows plan.RowFilter) string {
	source, window := rows.Source, rows.Window
	if source.Time == nil || source.Time.Name != source.BucketColumn || !window.HasDays() {
		return True
	}
	margin := plan.Day(source.BucketDays)
	window.From, window.To = max(window.From-margin, plan.Earliest), min(window.To+margin, plan.Latest)
	return b.Window(source.Time, window)
}

// True is the condition that always holds.
const True = "1"

// And joins conditions.
func And(conditions []string) string {
	var needed []string
	for _, condition := range conditions {
		if condition != True {
			needed = append(needed, condition)
		}
	}
	if len(needed) == 0 {
		return True
	}
	return "(" + strings.Join(needed, " and ") + ")"
}

// Window returns the condition that a time lies in a window. It compares the
// bare column with constants, so that ClickHouse can skip partitions.
func (b *Builder) Window(column *plan.Column, window plan.Window) string {
	value, typ := b.Value(column), column.ValueType()
	start := func(day plan.Day) string {
		if typ.Kind == plan.Date {
			return b.Params.Value("Date32", min(max(day, firstDay), lastDay).Date().Format("2006-01-02"))
		}
		return b.Int(b.Zone.StartOfDay(day))
	}
	last := lastDay
	if typ.Scale == 9 {
		last = lastNanosecondDay
	}
	var conditions []string
	switch {
	case !window.HasDays() || window.From > last:
		conditions = append(conditions, "0")
	case window.From > firstDay:
		conditions = append(conditions, value+" >= "+start(window.From))
	}
	if window.To < last {
		conditions = append(conditions, value+" < "+start(max(window.To+1, firstDay)))
	}
	switch {
	case !typ.Nullable:
		return And(conditions)
	case window.Undated:
		return fmt.Sprintf("(%s is null or %s)", value, And(conditions))
	}
	return And(append(conditions, value+" is not null"))
}

// The days that ClickHouse's types can hold. Comparing with one beyond them fails.
const (
	firstDay          plan.Day = -25567 // 1900-01-01
	lastDay           plan.Day = 120529 // 2299-12-31
	lastNanosecondDay plan.Day = 106751 // 2262-04-11
)

// ClientAlias names the client id in a query's result. An alias shadows a column
// of the same name, hence a spelling that no table is likely to have.
const ClientAlias = "_m_client"

// ValueAlias names the nth value that follows the client id.
func ValueAlias(n int) string { return fmt.Sprintf("_m_value%d", n) }

// Select returns a SELECT clause of a client id and values, under their aliases.
func Select(client string, values ...string) string {
	text := "select " + client + " as " + ClientAlias
	for i, value := range values {
		text += ", " + value + " as " + ValueAlias(i)
	}
	return text
}
