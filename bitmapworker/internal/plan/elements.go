package plan

import (
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// ClickHouse and Go both run these RE2 patterns, so scans and the index split a text in the same way.
const (
	// ElementPattern matches a JSON string, number, boolean or null. A surrogate must be one of a pair.
	ElementPattern = `"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:[0-9a-cefA-CEF][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2}` +
		`|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}))*"|-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false|null`
	// ArrayPattern matches a whole text that is a JSON array of such elements.
	ArrayPattern = `^\[\s*(?:(?:` + ElementPattern + `)\s*(?:,\s*(?:` + ElementPattern + `)\s*)*)?\]$`
)

var (
	elementRegexp = regexp.MustCompile(ElementPattern)
	arrayRegexp   = regexp.MustCompile(ArrayPattern)
)

// splitArray returns the non-null elements of a text that matches [ArrayPattern]: a string's content, or else the JSON text.
func splitArray(text string) (elements []string, isArray bool) {
	if !strings.HasPrefix(text, "[") || !utf8.ValidString(text) || !arrayRegexp.MatchString(text) {
		return nil, false
	}
	for _, token := range elementRegexp.FindAllString(text, -1) {
		if content, err := jsontext.AppendUnquote(nil, token); err == nil {
			elements = append(elements, string(content))
		} else if token != "null" {
			elements = append(elements, token)
		}
	}
	return elements, true
}

// IsNegated reports whether the predicate is the negation of In or IsSet.
func (t *Predicate) IsNegated() bool { return t.Op == NotIn || t.Op == IsUnset }

// IsEquality reports whether the predicate is In or NotIn.
func (t *Predicate) IsEquality() bool { return t.Op == In || t.Op == NotIn }

// ConvertsText reports whether the predicate reads a text, or its elements, as another type. Only ClickHouse does that.
func (t *Predicate) ConvertsText() bool { return len(t.Dates) > 0 || t.Elements && t.Column.As != "" }

// CheckElements reports whether a text passes a predicate that has Elements. passes applies the predicate to a single value.
func (t *Predicate) CheckElements(text string, passes func(value string) bool) bool {
	values, isArray := splitArray(text)
	if !isArray || t.IsEquality() {
		values = append(values, text)
	}
	if t.IsNegated() {
		return !slices.ContainsFunc(values, func(value string) bool { return !passes(value) })
	}
	return slices.ContainsFunc(values, passes)
}
