package sqlgen

import (
	"fmt"
	"math/big"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Predicates returns the condition that a row satisfies every predicate. It is never null.
func (b *Builder) Predicates(predicates []plan.Predicate) string {
	conditions := make([]string, len(predicates))
	for i := range predicates {
		conditions[i] = b.buildPredicate(&predicates[i])
	}
	return And(conditions)
}

var operators = map[plan.Op]string{plan.In: "=", plan.NotIn: "=", plan.Gt: ">", plan.Gte: ">=", plan.Lt: "<", plan.Lte: "<="}

// conditionBuilder returns the condition that a column, or an element of it, satisfies a predicate, ignoring its
// negation.
type conditionBuilder func(*plan.Column) string

func (b *Builder) buildPredicate(predicate *plan.Predicate) string {
	if predicate.Op == plan.IsNear {
		return b.buildDistanceCondition(&predicate.Column, predicate.Near)
	}
	var condition string
	if buildCondition := b.newConditionBuilder(predicate); predicate.Elements {
		condition = b.buildElementPredicate(predicate, buildCondition)
	} else {
		condition = buildCondition(&predicate.Column)
	}
	for i := range predicate.Dates {
		condition = "(" + condition + " or " + b.buildPredicate(&predicate.Dates[i]) + ")"
	}
	if predicate.IsNegated() {
		return "(not " + condition + ")"
	}
	return condition
}

// newConditionBuilder adds the predicate's operand to the query once. The returned builder's condition is never null.
func (b *Builder) newConditionBuilder(predicate *plan.Predicate) conditionBuilder {
	var buildCondition conditionBuilder
	switch {
	case predicate.Op == plan.IsSet, predicate.Op == plan.IsUnset:
		return b.isSet
	case predicate.Lookup != nil:
		buildCondition = b.buildLookup(predicate)
	case len(predicate.Values) == 0:
		return func(*plan.Column) string { return "0" }
	default:
		buildCondition = b.buildComparison(predicate)
	}
	if !predicate.Column.ValueType().Nullable {
		return buildCondition
	}
	return func(c *plan.Column) string { return "ifNull(" + buildCondition(c) + ", 0)" }
}

// buildComparison compares a column with predicate.Values.
func (b *Builder) buildComparison(predicate *plan.Predicate) conditionBuilder {
	// For one value, = is faster than IN.
	isList := predicate.IsEquality() && len(predicate.Values) != 1
	read, operand := b.Integer, ""
	switch typ := predicate.Column.ValueType(); {
	case typ.Kind == plan.Text && isList:
		read, operand = b.Text, b.Texts(predicate.Values)
		if predicate.IgnoreCase {
			operand = "(select " + foldCase("arrayJoin("+operand+")", true) + ")"
		}
	case typ.Kind == plan.Text:
		read, operand = b.Text, foldCase(b.Params.Text(predicate.Values[0]), predicate.IgnoreCase)
	case typ.Kind == plan.Float && isList:
		// Adding zero makes -0 the same as 0.
		read = func(c *plan.Column) string { return fmt.Sprintf("to%s(%s + 0.0)", typ.Name, b.Value(c)) }
		operand = b.Numbers(typ.Name, predicate.Values)
	case typ.Kind == plan.Float:
		read, operand = b.Value, b.Params.Value(typ.Name, predicate.Values[0])
	case isList:
		operand = b.Integers(predicate.Values)
	default:
		operand = b.Params.Value(selectIntegerType(predicate.Values), predicate.Values[0])
	}
	format := "(%s " + operators[predicate.Op] + " %s)"
	switch {
	case isList:
		format = "(%s in %s)"
	case predicate.Op == plan.StartsWith:
		format = "startsWith(%s, %s)"
	case predicate.Op == plan.Contains:
		format = "(position(%s, %s) > 0)"
	}
	return func(c *plan.Column) string {
		return fmt.Sprintf(format, foldCase(read(c), predicate.IgnoreCase), operand)
	}
}

// buildLookup matches values of different types by their text, as ids are matched.
func (b *Builder) buildLookup(predicate *plan.Predicate) conditionBuilder {
	lookupColumn := &predicate.Lookup.Column
	read := b.Text
	if typ := predicate.Column.ValueType(); typ.Kind == plan.Integer && typ.Name == lookupColumn.ValueType().Name {
		read = b.Value
	}
	values := fmt.Sprintf("(select assumeNotNull(%s)%s)", foldCase(read(lookupColumn), predicate.IgnoreCase), b.From(predicate.Lookup.Rows, b.isSet(lookupColumn)))
	return func(c *plan.Column) string {
		return fmt.Sprintf("(%s global in %s)", foldCase(read(c), predicate.IgnoreCase), values)
	}
}

// buildDistanceCondition uses the haversine formula on a sphere of the Earth's mean radius.
// ClickHouse's own distance functions approximate it in single precision.
func (b *Builder) buildDistanceCondition(latitude *plan.Column, near *plan.Near) string {
	radians := func(degrees string) string { return "radians(toFloat64(" + degrees + "))" }
	return fmt.Sprintf("ifNull(2 * 6371.0088 * asin(sqrt(pow(sin((%[1]s - %[3]s) / 2), 2)"+
		" + cos(%[1]s) * cos(%[3]s) * pow(sin((%[2]s - %[4]s) / 2), 2))) <= %[5]s, 0)",
		radians(b.Value(latitude)), radians(b.Value(&near.Longitude)),
		radians(b.Params.Value("Float64", near.Point[0].String())), radians(b.Params.Value("Float64", near.Point[1].String())),
		b.Params.Value("Float64", near.Km.String()))
}

func foldCase(text string, ignoreCase bool) string {
	if ignoreCase {
		return "replaceAll(lowerUTF8(" + text + "), 'ς', 'σ')" // the lower case of Σ depends on where a word ends
	}
	return text
}

// Integers adds an array of integers, given in decimal, as a parameter.
func (b *Builder) Integers(values []string) string {
	return b.Numbers(selectIntegerType(values), values)
}

// BigInt adds an integer as a parameter.
func (b *Builder) BigInt(value *big.Int) string {
	return b.Params.Value(selectIntegerType([]string{value.String()}), value.String())
}

// selectIntegerType returns a type that holds all the values. A parameter that does
// not fit its type would overflow silently.
func selectIntegerType(values []string) string {
	signed, unsigned, wide := true, true, true
	for _, text := range values {
		value, ok := new(big.Int).SetString(text, 10)
		signed = signed && ok && value.IsInt64()
		unsigned = unsigned && ok && value.IsUint64()
		wide = wide && ok && value.BitLen() < 256
	}
	switch {
	case signed:
		return "Int64"
	case unsigned:
		return "UInt64"
	case wide:
		return "Int256"
	}
	return "UInt256"
}
