package sqlgen

import (
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Value returns a column's value in its own type.
func (b *Builder) Value(c *plan.Column) string {
	value, stored := clickhouse.Quote(c.Name), plan.ParseType(c.Type)
	if c.Expression != "" {
		value = b.compileExpression(c)
	}
	if c.Key != "" {
		value = b.readKey(c, value)
	}
	if c.As == plan.AsNumber {
		// By itself ClickHouse reads "-" as 0, and "2.10.1" as 2.101.
		const number = `^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$`
		return fmt.Sprintf("if(match(%[1]s, '%[2]s'), toDecimal128OrNull(%[1]s, %[3]d), null)", value, number, plan.KeyScale)
	}
	if c.As == plan.AsTime {
		return b.parseTime(value, false)
	}
	if c.As != "" && stored.Kind != plan.Date {
		if stored.Kind != plan.Time {
			value = b.parseTime(value, true)
		}
		value = fmt.Sprintf("toDate32(%s, %s)", value, b.Params.Text(b.Zone.String()))
	}
	if c.As == plan.AsMonthDay {
		value = fmt.Sprintf("(toMonth(%[1]s) * 100 + toDayOfMonth(%[1]s))", value)
	}
	return value
}

// Text returns a column's value as a String.
func (b *Builder) Text(c *plan.Column) string {
	if c.ValueType().Name == "String" {
		return b.Value(c)
	}
	return "toString(" + b.Value(c) + ")"
}

// Integer returns a number, day or time as an exact integer, in the units of
// the column's scale. A float that is not a number or is beyond 1e30 is null.
func (b *Builder) Integer(c *plan.Column) string {
	value, typ := b.Value(c), c.ValueType()
	switch {
	case typ.Kind == plan.Float:
		return fmt.Sprintf("toInt128(%s)", b.scaleFloat(c))
	case typ.Kind == plan.Decimal, typ.Name == "DateTime64":
		return fmt.Sprintf("reinterpretAsInt%d(%s)", typ.Bits, value)
	case typ.Kind == plan.Integer:
		return value
	}
	return "toInt64(" + value + ")"
}

// Clamped returns [Builder.Integer] as an Int64, clamped to ±limit.
func (b *Builder) Clamped(c *plan.Column, limit int64) string {
	typ := c.ValueType()
	if typ.Digits <= 18 {
		return "toInt64(" + b.Integer(c) + ")"
	}
	value := b.Integer
	if typ.Kind == plan.Float {
		value = b.scaleFloat // much cheaper than going through Int128
	}
	return fmt.Sprintf("toInt64(multiIf(%[1]s >= %[2]d, toInt64(%[2]d), %[1]s <= -%[2]d, toInt64(-%[2]d), toInt64(%[1]s)))",
		value(c), limit)
}

func (b *Builder) scaleFloat(c *plan.Column) string {
	value := b.Value(c)
	if c.ValueType().Bits == 32 {
		// Widening 0.1 would give 0.100000001; its shortest decimal text gives 0.1.
		value = "toFloat64(toString(" + value + "))"
	}
	// A cast also converts the nested value of a null, and fails if that is NaN.
	return fmt.Sprintf("if(abs(%[1]s) < 1e30, round(if(abs(%[1]s) < 1e30, %[1]s, 0) * 1e%[2]d), null)", value, plan.FloatScale)
}

// Comparable returns a column as Text if it is text, else as Integer.
func (b *Builder) Comparable(c *plan.Column) string {
	if c.ValueType().Kind == plan.Text {
		return b.Text(c)
	}
	return b.Integer(c)
}

// Client returns a row's client id and its type: Int64, UInt64 or String.
func (b *Builder) Client(source plan.Source) (value, typ string) {
	value, typ = b.Text(source.Client), "String"
	if id := source.Client.ValueType(); id.Kind == plan.Integer && id.Bits <= 64 {
		value, typ = b.Value(source.Client), "Int64"
		if id.Name == "UInt64" {
			typ = id.Name
		}
	}
	if source.Client.Type == typ {
		return value, typ // ClickHouse can then make use of a table that is sorted by it
	}
	return fmt.Sprintf("cast(assumeNotNull(%s) as %s)", value, typ), typ
}

func (b *Builder) isSet(c *plan.Column) string {
	switch typ := c.ValueType(); {
	case typ.Kind == plan.Text && typ.Name != "UUID":
		return "ifNull(" + b.Text(c) + " != '', 0)"
	case typ.Nullable:
		return "(" + b.Value(c) + " is not null)"
	}
	return True
}
