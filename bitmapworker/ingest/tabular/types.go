package tabular

import (
	"fmt"
	"strings"
)

// Kind is what a column holds.
type Kind int

// The kinds of column. Among numbers and among times, a later kind holds the values of an earlier one.
const (
	Empty Kind = iota // no value has been seen; stored as text
	Text
	Bool
	Integer
	Decimal
	Float // only for what no Decimal holds
	Date
	Time
	Map // from text to text; a row with no value has no entries
)

func (k Kind) String() string {
	return [...]string{"nothing", "text", "true and false", "whole numbers", "numbers", "numbers", "dates", "times", "maps"}[k]
}

func (k Kind) isNumber() bool { return k >= Integer && k <= Float }
func (k Kind) isTime() bool   { return k == Date || k == Time }

// The digits of ClickHouse's 64-bit and 128-bit decimals.
const (
	decimal64Digits  = 18
	decimal128Digits = 38
	// maxScale is the largest scale of a Decimal. Numbers with a larger scale are stored as Float.
	maxScale = 20
)

// Type is the storage type of a column.
type Type struct {
	Kind Kind
	// Digits is the maximum number of integer digits.
	Digits int
	// Scale is the maximum number of fractional digits of a number, or of a time's seconds.
	Scale int
	// Wide is set for whole numbers beyond Int64, decimals beyond 64 bits, and times before 1971 or after 2105.
	Wide bool
	// Negative is set if some number is negative.
	Negative bool
	// HasLateYear is set if some time is in [LateYear] or after.
	HasLateYear bool
	Nullable    bool
	// LowCardinality is set for text with few distinct values.
	LowCardinality bool
}

// SQL returns the ClickHouse type. Times are shown, and fall into months, in the named zone.
func (t Type) SQL(zone string) string {
	name := "String"
	switch {
	case t.Kind == Map:
		return MapType
	case t.Kind == Bool:
		name = "Bool"
	case t.Kind == Integer && t.Wide:
		name = "UInt64"
	case t.Kind == Integer:
		name = "Int64"
	case t.Kind == Decimal:
		name = fmt.Sprintf("Decimal(%d, %d)", t.precision(), t.Scale)
	case t.Kind == Float:
		name = "Float64"
	case t.Kind == Date && t.Wide:
		name = "Date32"
	case t.Kind == Date:
		name = "Date"
	case t.Kind == Time && (t.Wide || t.Scale > 0):
		name = fmt.Sprintf("DateTime64(%d, '%s')", t.Scale, zone)
	case t.Kind == Time:
		name = fmt.Sprintf("DateTime('%s')", zone)
	}
	if t.Nullable {
		name = "Nullable(" + name + ")"
	}
	if t.LowCardinality {
		name = "LowCardinality(" + name + ")"
	}
	return name
}

// ParseType is the inverse of [Type.SQL], except for [MapType], which [Vector.Append] cannot fill. Digits, Negative and
// HasLateYear depend on the data, and are left unset.
func ParseType(sql string) (Type, error) {
	var t Type
	name := sql
	name, t.LowCardinality = strings.CutPrefix(name, "LowCardinality(")
	name, t.Nullable = strings.CutPrefix(name, "Nullable(")
	name, arguments, _ := strings.Cut(strings.TrimRight(name, ")"), "(")
	var err error
	switch name {
	case "String":
		t.Kind = Text
	case "Bool":
		t.Kind = Bool
	case "Int64", "UInt64":
		t.Kind, t.Wide = Integer, name == "UInt64"
	case "Decimal":
		var precision int
		_, err = fmt.Sscanf(arguments, "%d, %d", &precision, &t.Scale)
		t.Kind, t.Wide = Decimal, precision > decimal64Digits
	case "Float64":
		t.Kind = Float
	case "Date", "Date32":
		t.Kind, t.Wide = Date, name == "Date32"
	case "DateTime":
		t.Kind = Time
	case "DateTime64":
		_, err = fmt.Sscanf(arguments, "%d", &t.Scale)
		t.Kind, t.Wide = Time, true
	}
	if t.Kind == Empty || err != nil {
		return Type{}, fmt.Errorf("a file cannot be loaded into the type %s", sql)
	}
	return t, nil
}

// Widen returns the type that holds the values of both t and other, staying as close to t as it can. It fails
// where only text would do and t's values would lose their meaning in it.
func (t Type) Widen(other Type) (Type, bool) {
	merged := Type{
		Kind: max(t.Kind, other.Kind), Digits: max(t.Digits, other.Digits), Scale: max(t.Scale, other.Scale),
		Wide: t.Wide || other.Wide, Negative: t.Negative || other.Negative, Nullable: t.Nullable || other.Nullable,
	}
	switch {
	case t.Kind == Empty:
		other.Nullable = true
		return other, true
	case other.Kind == Empty || t.Kind == Text:
		t.Nullable = merged.Nullable
		return t, true
	case t.Kind == Integer && other.Kind == Text:
		return Type{Kind: Text, Nullable: merged.Nullable, LowCardinality: other.LowCardinality}, true
	case t.Kind.isNumber() && other.Kind.isNumber():
		return merged.fitToDigits(), true
	default:
		return merged, t.Kind == other.Kind || t.Kind.isTime() && other.Kind.isTime()
	}
}

// fitToDigits moves a numeric type to one in which its digits fit.
func (t Type) fitToDigits() Type {
	switch {
	case t.Kind == Integer && t.Wide && t.Negative:
		return Type{Kind: Text, Nullable: t.Nullable}
	case t.Kind == Decimal && (t.Digits+t.Scale > decimal128Digits || t.Scale > maxScale):
		t.Kind = Float
	case t.Kind == Decimal:
		t.Wide = t.Wide || t.Digits+t.Scale > decimal64Digits
	}
	return t
}
