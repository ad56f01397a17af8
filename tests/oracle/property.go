package oracle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// propertyTexts are the values of a key: plain texts, arrays, dates and instants.
var propertyTexts = slices.Concat(tags, []string{
	`[]`, `["a", "b'c"]`, `["ab", "2024-04-10"]`, `[a]`, "2024-04-09", "2024-04-10", "2024-04-10T02:00:00Z", "2024-04-10T22:00:00Z",
})

// getElements returns the elements of a row's key if it is an array, or else its one value, if any.
func getElements(r Row, column string) (elements []string) {
	if text, ok := r.Texts[column]; ok && json.Unmarshal([]byte(text), &elements) != nil {
		return []string{text}
	}
	return elements
}

// parseDay returns the day of a date or an instant.
func (d *Dataset) parseDay(text string) (day time.Time, ok bool) {
	if instant, err := time.Parse(time.RFC3339, text); err == nil {
		text = instant.In(d.Zone).Format(time.DateOnly)
	}
	day, err := time.Parse(time.DateOnly, text)
	return day, err == nil
}

// newPropertyFilter returns a filter on a key whose value is one of propertyTexts.
func (d *Dataset) newPropertyFilter(column string) filter {
	op, value := pickRandom(d, operators), pickRandom(d, tags)
	isNegated, elementOp := op == "ne", strings.Replace(op, "ne", "eq", 1)
	text, matches := fmt.Sprintf(`{%q: %q}`, op, value), func(element string) bool { return satisfies(elementOp, strings.Compare(element, value)) }
	switch d.IntN(6) {
	case 0:
		isNegated = d.oneIn(2)
		text, matches = fmt.Sprintf(`{"is_set": %v}`, !isNegated), func(element string) bool { return element != "" }
	case 1:
		isNegated = false
		text = fmt.Sprintf(`{"contains": %q, "ignore_case": true}`, strings.ToUpper(value))
		matches = func(element string) bool { return strings.Contains(strings.ToLower(element), strings.ToLower(value)) }
	case 2:
		other := pickRandom(d, tags)
		text = fmt.Sprintf(`{%q: [%q, %q]}`, map[bool]string{false: "in", true: "not_in"}[isNegated], value, other)
		matches = func(element string) bool { return element == value || element == other }
	case 3, 4:
		text, matches = fmt.Sprintf(`{%q: "today"}`, op), func(element string) bool {
			day, ok := d.parseDay(element)
			return ok && satisfies(elementOp, day.Compare(d.getToday()))
		}
	}
	return filter{text, func(r Row) bool { return slices.ContainsFunc(getElements(r, column), matches) != isNegated }}
}
