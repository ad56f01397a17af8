package plan

import (
	"math/big"
	"slices"
)

// Arithmetic is a condition restated in integers, so that no operator divides
// or rounds: the condition holds when every bound does.
type Arithmetic struct {
	// Measures are the condition's terms, with each avg as a sum and a count.
	Measures []Measure
	Bounds   []Bound
}

// Measure is a term whose value is an integer, in the units of its column's scale.
type Measure struct {
	Term
	// TermIndex is the index of its term in Condition.Terms.
	TermIndex int
}

// Bound requires that a sum of products lies from Min to Max, or with Outside
// that it does not. A nil end is open. It never holds for a client who has no
// value for a min or max in it.
type Bound struct {
	Sum      []Product
	Min, Max *big.Int
	Outside  bool
}

// Product is a weight times one or two measures, given by their indexes in Arithmetic.Measures.
type Product struct {
	Weight   *big.Int
	Measures []int
}

// IsPlain reports whether the bound is on one measure with a weight of 1.
func (b Bound) IsPlain() bool { return len(b.Sum) == 1 }

// fraction is a term as measures: its value divided by, for an avg, its count.
type fraction struct {
	numerator, denominator []int
	scale                  int
}

// ToArithmetic restates the condition's comparisons.
func (c *Condition) ToArithmetic() Arithmetic {
	var a Arithmetic
	terms := make([]fraction, len(c.Terms))
	for i, term := range c.Terms {
		terms[i] = a.addTerm(i, term)
	}
	left := terms[0]
	for _, comparison := range c.Comparisons {
		var right fraction // a constant: one over one
		if comparison.Term != 0 {
			right = terms[comparison.Term]
		}
		factor := comparison.Value.Shift(int32(left.scale - right.scale)).Rat()
		if left.denominator == nil && right.numerator == nil {
			a.addBound(newBound(newPlainSum(left.numerator[0]), comparison.Op, factor))
			continue
		}
		// Counts are positive, so cross-multiplying preserves the inequality.
		a.addBound(newBound([]Product{
			{factor.Denom(), slices.Concat(left.numerator, right.denominator)},
			{new(big.Int).Neg(factor.Num()), slices.Concat(right.numerator, left.denominator)},
		}, comparison.Op, new(big.Rat)))
	}
	return a
}

func (a *Arithmetic) addTerm(termIndex int, term Term) fraction {
	add := func(aggregate Aggregate) []int {
		a.Measures = append(a.Measures, Measure{Term{term.Rows, aggregate, term.Column}, termIndex})
		return []int{len(a.Measures) - 1}
	}
	switch term.Aggregate {
	case Count, Distinct:
		return fraction{numerator: add(term.Aggregate)}
	case Avg:
		f := fraction{numerator: add(Sum), scale: term.Column.Scale()}
		if value := term.Column.ValueType(); !value.Nullable && value.Kind != Float {
			term.Column = nil // counting rows is the same, and is more often indexed
		}
		f.denominator = add(Count)
		a.Bounds = append(a.Bounds, Bound{Sum: newPlainSum(f.denominator[0]), Min: big.NewInt(1)})
		return f
	default:
		return fraction{numerator: add(term.Aggregate), scale: term.Column.Scale()}
	}
}

// addBound merges a range into an earlier one on the same measure, to be tested in one pass.
func (a *Arithmetic) addBound(b Bound) {
	for i := range a.Bounds {
		old := &a.Bounds[i]
		if !b.IsPlain() || !old.IsPlain() || b.Outside || old.Outside || old.Sum[0].Measures[0] != b.Sum[0].Measures[0] {
			continue
		}
		if b.Min != nil && (old.Min == nil || b.Min.Cmp(old.Min) > 0) {
			old.Min = b.Min
		}
		if b.Max != nil && (old.Max == nil || b.Max.Cmp(old.Max) < 0) {
			old.Max = b.Max
		}
		return
	}
	a.Bounds = append(a.Bounds, b)
}

func newPlainSum(measure int) []Product { return []Product{{big.NewInt(1), []int{measure}}} }

// newBound returns the integers that compare with a threshold as op says.
func newBound(sum []Product, op Op, threshold *big.Rat) Bound {
	one := big.NewInt(1)
	floor := new(big.Int).Div(threshold.Num(), threshold.Denom())
	ceiling := floor
	if !threshold.IsInt() {
		ceiling = new(big.Int).Add(floor, one)
	}
	b := Bound{Sum: sum}
	switch op {
	case Gt:
		b.Min = new(big.Int).Add(floor, one)
	case Gte:
		b.Min = ceiling
	case Lt:
		b.Max = new(big.Int).Sub(ceiling, one)
	case Lte:
		b.Max = floor
	default:
		b.Min, b.Max, b.Outside = ceiling, floor, op == Ne
	}
	return b
}

// IsPresence reports whether the outcome depends only on whether a client has
// a matching row, as for no comparison at all, "count gt 0" and "count eq 0".
func (c *Condition) IsPresence() bool {
	if c.Rank != nil || len(c.Terms) > 1 || c.Terms[0].Aggregate != Count {
		return false
	}
	bounds := c.ToArithmetic().Bounds
	if len(bounds) != 1 {
		return len(bounds) == 0
	}
	b := bounds[0]
	onlyZero := b.Max != nil && b.Max.Sign() == 0 && (b.Min == nil || b.Min.Sign() <= 0)
	fromOne := b.Max == nil && b.Min != nil && b.Min.Cmp(big.NewInt(1)) == 0
	return onlyZero || fromOne
}
