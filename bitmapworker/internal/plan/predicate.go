package plan

import "github.com/shopspring/decimal"

// Op is a test of a value, or a comparison of aggregates.
type Op string

// The operators. A [Predicate] uses In and NotIn for equality.
const (
	Eq         Op = "eq"
	Ne         Op = "ne"
	Gt         Op = "gt"
	Gte        Op = "gte"
	Lt         Op = "lt"
	Lte        Op = "lte"
	In         Op = "in"
	NotIn      Op = "not_in"
	StartsWith Op = "starts_with"
	Contains   Op = "contains"
	IsSet      Op = "is_set"
	IsUnset    Op = "is_unset"
	IsNear     Op = "near"
)

// Predicate is a condition on one row. Only NotIn and IsUnset hold for a null.
type Predicate struct {
	Column Column `json:"column"`
	Op     Op     `json:"op"`
	// Values are text for a text column and decimals for a float. For any other
	// they are integers, in the units of [Column.Scale].
	Values     []string `json:"values,omitempty"`
	IgnoreCase bool     `json:"ignore_case,omitempty"`
	// Lookup replaces Values.
	Lookup *Lookup `json:"lookup,omitempty"`
	Near   *Near   `json:"near,omitempty"`
	// Elements applies the predicate to each element of a text that is a JSON array. It holds if some element
	// passes; NotIn and IsUnset hold if all do. In and NotIn also compare the whole text.
	Elements bool `json:"elements,omitempty"`
	// Dates are In predicates on the same key read as a day or a time. A value that passes one counts as equal.
	Dates []Predicate `json:"dates,omitempty"`
}

// Lookup is the values of a column in some rows of another source.
type Lookup struct {
	Rows   RowFilter `json:"rows"`
	Column Column    `json:"column"`
}

// Near is a circle on the Earth. The predicate's own column is the latitude.
type Near struct {
	Longitude Column             `json:"longitude"`
	Point     [2]decimal.Decimal `json:"point"`
	Km        decimal.Decimal    `json:"km"`
}
