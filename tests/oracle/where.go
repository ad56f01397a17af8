package oracle

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

// filter is a `where`, or the operators on one of its columns, as JSON and as a predicate.
type filter struct {
	json    string
	matches func(Row) bool
}

func (d *Dataset) newWhere(newFilter func() (column string, test filter), columns int) filter {
	var names, texts []string
	var tests []filter
	for range columns {
		if column, test := newFilter(); !slices.Contains(names, column) {
			names, tests = append(names, column), append(tests, test)
			texts = append(texts, quote(column)+": "+test.json)
		}
	}
	return filter{"{" + strings.Join(texts, ", ") + "}", func(r Row) bool {
		return !slices.ContainsFunc(tests, func(test filter) bool { return !test.matches(r) })
	}}
}

func (d *Dataset) newEventFilter() (string, filter) {
	switch d.IntN(10) {
	case 0:
		return "amount", d.newNumberFilter("amount", "0", "10.1", "10.105", "-10.1", "40.4")
	case 1:
		return "qty", d.newNumberFilter("qty", "0", "1", "2.5", "-1")
	case 2:
		return "props.size", d.newNumberFilter("props.size", "0", "0.5", "1.5")
	case 3:
		return "props.color", d.newPropertyFilter("props.color")
	case 4, 5:
		return "tag", d.newTextFilter("tag", tags)
	case 6:
		return "code", d.newLookupFilter()
	}
	return "code", d.newNumberFilter("code", "5411", "5812", "5814", "7011", "9999")
}

func (d *Dataset) newPeopleFilter() (string, filter) {
	switch d.IntN(5) {
	case 0:
		return "born", d.newBirthDateFilter()
	case 1, 2:
		return "region", d.newTextFilter("region", regions)
	}
	return "age", d.newNumberFilter("age", "21", "23", "24.5", "26")
}

// newValueFilter returns a filter on a column. values are JSON literals, and compare compares a row's value with values[value].
func (d *Dataset) newValueFilter(values []string, isSet func(Row) bool, compare func(r Row, value int) (sign int, ok bool)) filter {
	a, b := d.IntN(len(values)), d.IntN(len(values))
	matches := func(r Row, op string, value int) bool {
		sign, ok := compare(r, value)
		return (ok && satisfies(op, sign)) || (!ok && op == "ne")
	}
	switch op := pickRandom(d, operators); d.IntN(7) {
	case 0:
		return filter{values[a], func(r Row) bool { return matches(r, "eq", a) }}
	case 1:
		return filter{fmt.Sprintf(`{"in": [%s, %s]}`, values[a], values[b]), func(r Row) bool { return matches(r, "eq", a) || matches(r, "eq", b) }}
	case 2:
		return filter{fmt.Sprintf(`{"not_in": [%s, %s]}`, values[a], values[b]), func(r Row) bool { return matches(r, "ne", a) && matches(r, "ne", b) }}
	case 3:
		expectedIsSet := d.oneIn(2)
		return filter{fmt.Sprintf(`{"is_set": %v}`, expectedIsSet), func(r Row) bool { return isSet(r) == expectedIsSet }}
	case 4:
		return filter{fmt.Sprintf(`{"gte": %s, "ne": %s}`, values[a], values[b]), func(r Row) bool { return matches(r, "gte", a) && matches(r, "ne", b) }}
	default:
		return filter{fmt.Sprintf(`{%q: %s}`, op, values[a]), func(r Row) bool { return matches(r, op, a) }}
	}
}

func (d *Dataset) newNumberFilter(column string, values ...string) filter {
	isSet := func(r Row) bool { _, ok := r.Numbers[column]; return ok }
	return d.newValueFilter(values, isSet, func(r Row, i int) (int, bool) {
		return r.Numbers[column].Cmp(decimal.RequireFromString(values[i])), isSet(r)
	})
}

func (d *Dataset) newTextFilter(column string, values []string) filter {
	if d.oneIn(3) {
		op, value, ignoreCase := pickRandom(d, []string{"starts_with", "contains", "eq"}), pickRandom(d, values), d.oneIn(2)
		fold := func(text string) string { return text }
		if ignoreCase {
			fold, value = strings.ToLower, strings.ToUpper(value)
		}
		return filter{fmt.Sprintf(`{%q: %q, "ignore_case": %v}`, op, value, ignoreCase), func(r Row) bool {
			text, ok := r.Texts[column]
			a, b := fold(text), fold(value)
			return ok && map[string]bool{"starts_with": strings.HasPrefix(a, b), "contains": strings.Contains(a, b), "eq": a == b}[op]
		}}
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(value)
	}
	return d.newValueFilter(quoted, func(r Row) bool { return r.Texts[column] != "" }, func(r Row, i int) (int, bool) {
		text, ok := r.Texts[column]
		return strings.Compare(text, values[i]), ok
	})
}

func (d *Dataset) newBirthDateFilter() filter {
	if d.oneIn(2) {
		values := []string{`"1960-03-01"`, `"1980-03-01"`, `"2000-02-25"`}
		return d.newValueFilter(values, func(r Row) bool { return r.Born != nil }, func(r Row, i int) (int, bool) {
			if r.Born == nil {
				return 0, false
			}
			return strings.Compare(quote(r.Born.Format(time.DateOnly)), values[i]), true
		})
	}
	from, length := time.Date(2023+d.IntN(2), 2, 20+d.IntN(12), 0, 0, 0, 0, time.UTC), d.IntN(10)
	text := fmt.Sprintf(`{"anniversary": {"from": %q, "to": %q}}`, from.Format(time.DateOnly), from.AddDate(0, 0, length).Format(time.DateOnly))
	return filter{text, func(r Row) bool {
		if r.Born == nil {
			return false
		}
		day := time.Date(from.Year(), r.Born.Month(), r.Born.Day(), 0, 0, 0, 0, time.UTC)
		if day.Month() != r.Born.Month() {
			day = day.AddDate(0, 0, -1)
		}
		return !day.Before(from) && !day.After(from.AddDate(0, 0, length))
	}}
}

func (d *Dataset) newLookupFilter() filter {
	op, inner := pickRandom(d, []string{"in", "not_in"}), d.newTextFilter("tag", tags)
	return filter{fmt.Sprintf(`{%q: {"lookup": "codes", "column": "code", "where": {"tag": %s}}}`, op, inner.json), func(r Row) bool {
		isListed := slices.ContainsFunc(d.Codes, func(c Row) bool { return inner.matches(c) && c.Numbers["code"].Equal(r.Numbers["code"]) })
		return isListed == (op == "in")
	}}
}

func (d *Dataset) newNearFilter() filter {
	const lat, lon = 55.1, 49.1
	km := 1 + d.IntN(10)
	return filter{fmt.Sprintf(`{"latitude": "lat", "longitude": "lon", "point": [%v, %v], "km": %d}`, lat, lon, km), func(r Row) bool {
		// The spherical law of cosines is independent of the engine's haversine formula.
		a, b := lat*math.Pi/180, r.Numbers["lat"].InexactFloat64()*math.Pi/180
		longitudeDelta := (r.Numbers["lon"].InexactFloat64() - lon) * math.Pi / 180
		return 6371.0088*math.Acos(min(1, math.Sin(a)*math.Sin(b)+math.Cos(a)*math.Cos(b)*math.Cos(longitudeDelta))) <= float64(km)
	}}
}
