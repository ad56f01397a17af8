package sqlgen

import (
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// readKey returns the text of c.Key in a Map or JSON value, or null. An array's text is its JSON.
func (b *Builder) readKey(c *plan.Column, container string) string {
	key := b.Params.Text(c.Key)
	if plan.ParseType(c.Type).Name != "Map" {
		return fmt.Sprintf("if(startsWith(toJSONString(%[1]s), '['), toJSONString(%[1]s), cast(%[1]s as Nullable(String)))",
			fmt.Sprintf("getSubcolumn(%s, %s)", container, key))
	}
	_, valueType, _ := strings.Cut(strings.TrimSuffix(c.Type, ")"), ", ")
	format := "toString(%s)"
	switch parsed := plan.ParseType(valueType); {
	case parsed.Name == "Array":
		format = "toJSONString(%s)"
	case parsed.Kind == plan.Time && c.As != "":
		format = "concat(toString(%s, 'UTC'), 'Z')"
	}
	return fmt.Sprintf("if(mapContains(%s, %s), %s, null)", container, key, fmt.Sprintf(format, container+"["+key+"]"))
}

const (
	clockPattern  = `[ T](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?`
	offsetPattern = ` ?(?:Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)`
	// isoTimePattern matches an ISO 8601 date, optionally with a time of day and then an offset.
	isoTimePattern = `^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])(?:` + clockPattern + `(?:` + offsetPattern + `)?)?$`
)

// parseTime reads a text as a DateTime64 of [plan.KeyTimeScale] in the installation's zone, or as null unless it matches
// isoTimePattern. A year outside ClickHouse's range, as in 9999-12-31, becomes the nearest day within it.
// With dayOnly, a text without an offset is read as noon, which no daylight saving transition moves to another day.
func (b *Builder) parseTime(text string, dayOnly bool) string {
	text = "ifNull(" + text + ", '')"
	parsed := text
	if dayOnly {
		parsed = fmt.Sprintf("if(match(%[1]s, %[2]s), %[1]s, concat(left(%[1]s, 10), ' 12:00:00'))", text, b.Params.Text(clockPattern+offsetPattern))
	}
	return fmt.Sprintf("parseDateTime64BestEffortOrNull(multiIf(not match(%[1]s, %[2]s), '', %[1]s < '1900', '1900-01-01 12:00:00',"+
		" %[1]s >= '2300', '2299-12-31 12:00:00', %[3]s), %[4]d, %[5]s)",
		text, b.Params.Text(isoTimePattern), parsed, plan.KeyTimeScale, b.Params.Text(b.Zone.String()))
}

// buildElementPredicate returns the condition that some element of predicate.Column's text passes, if that is an array, or else that the
// text does. It is the counterpart of [plan.Predicate.CheckElements], without the negation.
func (b *Builder) buildElementPredicate(predicate *plan.Predicate, buildCondition conditionBuilder) string {
	textColumn := predicate.Column
	textColumn.As = ""
	text := "ifNull(" + b.Text(&textColumn) + ", '')"
	isArray := fmt.Sprintf("(startsWith(%[1]s, '[') and isValidUTF8(%[1]s) and match(%[1]s, %[2]s))", text, b.Params.Text(plan.ArrayPattern))
	elements := fmt.Sprintf(`arrayMap(_m_token -> if(startsWith(_m_token, '"'), JSONExtractString(_m_token), _m_token),`+
		` arrayFilter(_m_token -> _m_token != 'null', extractAll(if(%s, %s, ''), %s)))`, isArray, text, b.Params.Text(plan.ElementPattern))
	whole := buildCondition(&predicate.Column)
	if !predicate.IsEquality() {
		whole = fmt.Sprintf("(not %s and %s)", isArray, whole)
	}
	element := &plan.Column{Name: "_m_element", Type: "Nullable(String)", As: predicate.Column.As}
	return fmt.Sprintf("(%s or (startsWith(%s, '[') and arrayExists(`_m_element` -> %s, %s)))", whole, text, buildCondition(element), elements)
}
