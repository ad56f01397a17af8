package plan

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Column is a value of each row.
type Column struct {
	Name string `json:"name"`
	// Type is the column's type in ClickHouse.
	Type string `json:"type"`
	// Expression, which only an administrator can write, defines a column that the table lacks.
	Expression string `json:"expression,omitempty"`
	// TimeZone is the installation's, for an Expression. It applies wherever the expression names no zone.
	TimeZone string `json:"time_zone,omitempty"`
	// TimeColumns are the table's columns of times, for an Expression. The names are joined with
	// [NameSeparator], since a slice would make Column incomparable.
	TimeColumns string `json:"time_columns,omitempty"`
	// Key selects a value of a Map or JSON column, as text.
	Key string `json:"key,omitempty"`
	As  View   `json:"as,omitempty"`
}

// NameSeparator separates the names in [Column.TimeColumns].
const NameSeparator = "\x1f"

// View is another way to read a column.
type View string

// The views.
const (
	AsDay      View = "day"       // the day of a time, or of a key's text, in the installation's zone
	AsMonthDay View = "month_day" // a day's month times 100, plus its day of the month
	AsNumber   View = "number"    // a key's text as a decimal, or null
	AsTime     View = "time"      // a key's text as an instant, or null
)

// The decimal places of values that are not stored as decimals.
const (
	FloatScale   = 6
	KeyScale     = 9
	KeyTimeScale = 6
)

// ValueType returns the type of what the column yields, after Key and As.
func (c *Column) ValueType() Type {
	stored := ParseType(c.Type)
	// Text that is read as a date may not be one.
	isNullable := stored.Nullable || stored.Kind == Text || stored.Kind == Keyed
	switch {
	case c.As == AsNumber:
		return Type{Kind: Decimal, Bits: 128, Signed: true, Digits: 38, Scale: KeyScale, Nullable: true}
	case c.As == AsTime:
		return Type{Name: "DateTime64", Kind: Time, Bits: 64, Signed: true, Digits: 11 + KeyTimeScale, Scale: KeyTimeScale, Nullable: true}
	case c.As == AsDay:
		return Type{Kind: Date, Bits: 32, Signed: true, Digits: 6, Nullable: isNullable}
	case c.As == AsMonthDay:
		return Type{Kind: Integer, Bits: 16, Digits: 4, Nullable: isNullable}
	case c.Key != "":
		return Type{Kind: Text, Nullable: true}
	}
	return stored
}

// Scale returns the decimal places of the column's values. Multiplied by ten to
// that power, every number, day and time is an integer.
func (c *Column) Scale() int { return c.ValueType().Scale }

// Kind is a family of ClickHouse types that rules treat alike.
type Kind string

// The kinds. A Date counts days since 1970, and a Time seconds.
const (
	Integer Kind = "integer"
	Decimal Kind = "decimal"
	Float   Kind = "float"
	Boolean Kind = "boolean"
	Text    Kind = "text"
	Date    Kind = "date"
	Time    Kind = "time"
	Keyed   Kind = "keyed"
	Other   Kind = "other"
)

// Type is what Muster needs to know of a ClickHouse type.
type Type struct {
	// Name is the type's own name, such as "UInt8" or "Map".
	Name     string
	Kind     Kind
	Nullable bool
	Bits     int
	Signed   bool
	// Digits bounds the decimal digits of a scaled value.
	Digits int
	Scale  int
}

var (
	typeWrapperPattern = regexp.MustCompile(`^(?:(Nullable)\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)$`)
	numberPattern      = regexp.MustCompile(`\d+`)
)

// ParseType reads a type as ClickHouse prints it.
func ParseType(text string) Type {
	if match := typeWrapperPattern.FindStringSubmatch(text); match != nil {
		inner := ParseType(match[2])
		inner.Nullable = inner.Nullable || match[1] != ""
		return inner
	}
	name, arguments, _ := strings.Cut(text, "(")
	parseNthNumber := func(text string, n int) int {
		found := numberPattern.FindAllString(text, n+1)
		if len(found) <= n {
			return 0
		}
		value, _ := strconv.Atoi(found[n])
		return value
	}
	t := Type{Name: name, Kind: Other, Signed: true}
	switch name {
	case "Int8", "Int16", "Int32", "Int64", "Int128", "Int256", "UInt8", "UInt16", "UInt32", "UInt64", "UInt128", "UInt256":
		t.Kind, t.Bits, t.Signed = Integer, parseNthNumber(name, 0), name[0] == 'I'
		t.Digits = t.Bits*302/1000 + 1
	case "Decimal":
		t.Kind, t.Digits, t.Scale = Decimal, parseNthNumber(arguments, 0), parseNthNumber(arguments, 1)
		for t.Bits = 32; t.Bits < 256 && t.Digits > (t.Bits-1)*301/1000; {
			t.Bits *= 2
		}
	case "Float32", "Float64":
		t.Kind, t.Bits, t.Digits, t.Scale = Float, parseNthNumber(name, 0), 36, FloatScale
	case "Bool":
		t.Kind, t.Bits, t.Digits = Boolean, 8, 1
	case "Date", "Date32":
		t.Kind, t.Bits, t.Digits = Date, 32, 6
	case "DateTime":
		t.Kind, t.Bits, t.Digits = Time, 32, 10
	case "DateTime64":
		t.Kind, t.Bits, t.Scale = Time, 64, parseNthNumber(arguments, 0)
		t.Digits = 11 + t.Scale
	case "String", "FixedString", "Enum8", "Enum16", "UUID", "IPv4", "IPv6":
		t.Kind = Text
	case "JSON":
		t.Kind = Keyed
	case "Map":
		if strings.HasPrefix(arguments, "String,") || strings.HasPrefix(arguments, "LowCardinality(String),") {
			t.Kind = Keyed
		}
	}
	return t
}

// Range returns the lowest and highest scaled value of an Integer or a Decimal, else nils.
func (t Type) Range() (low, high *big.Int) {
	one := big.NewInt(1)
	switch {
	case t.Kind == Decimal:
		high = new(big.Int).Sub(pow10(t.Digits), one)
		return new(big.Int).Neg(high), high
	case t.Kind == Integer && t.Signed:
		half := new(big.Int).Lsh(one, uint(t.Bits-1))
		return new(big.Int).Neg(half), new(big.Int).Sub(half, one)
	case t.Kind == Integer:
		return new(big.Int), new(big.Int).Sub(new(big.Int).Lsh(one, uint(t.Bits)), one)
	}
	return nil, nil
}

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
