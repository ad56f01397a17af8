package planner

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// maxLookupRows is the most rows that a gather reads itself for the values of a lookup. A larger one is left to a scan.
const maxLookupRows = 1 << 21

// compileWindow returns the predicate that the time column lies in window.
func (a *attempt) compileWindow(time segment.ColumnSpec, window plan.Window) exec.Predicate {
	getStart := func(day plan.Day) *big.Int {
		if time.Column.ValueType().Kind == plan.Date {
			return big.NewInt(int64(day))
		}
		return new(big.Int).Mul(big.NewInt(a.Plan.Zone.StartOfDay(day)), big.NewInt(int64(math.Pow10(time.Column.Scale()))))
	}
	predicate := exec.Predicate{Column: time, MatchesNull: window.Undated}
	if window.HasDays() {
		end := getStart(window.To + 1)
		predicate.Ranges = exec.NewRanges(getStart(window.From), end.Sub(end, big.NewInt(1)), false)
	}
	return predicate
}

// compileFilter returns tests as a filter on segments.
func (a *attempt) compileFilter(tests []plan.Predicate, segments []*segment.Segment) (filter exec.Filter) {
	for _, test := range tests {
		column := newTestSpec(&test)
		if test.Op == plan.IsNear {
			circle := exec.Circle{
				Latitude: column, Longitude: segment.ColumnSpec{Column: test.Near.Longitude, Encoding: segment.Float},
				CenterLatitude: test.Near.Point[0].InexactFloat64(), CenterLongitude: test.Near.Point[1].InexactFloat64(), RadiusKm: test.Near.Km.InexactFloat64(),
			}
			filter.Predicates, filter.Circles = append(filter.Predicates, circle.NewLatitudePredicate()), append(filter.Circles, circle)
			continue
		}
		predicate := exec.Predicate{Column: column, IsNegated: test.IsNegated()}
		switch test.Op {
		case plan.NotIn:
			test.Op = plan.In
		case plan.IsUnset:
			test.Op = plan.IsSet
		}
		if test.Lookup != nil && !a.resolveLookup(&test) {
			continue
		}
		switch {
		case column.Encoding == segment.Float:
			predicate.Ranges = compileFloatTest(&test)
		case column.Encoding == segment.Integer:
			predicate.Ranges = compileIntegerTest(&test)
		case test.IgnoreCase || test.ConvertsText():
			predicate.Texts = a.resolveTextTest(test, column, segments)
		default:
			predicate.Texts, predicate.MatchText = compileTextTest(test)
		}
		filter.Predicates = append(filter.Predicates, predicate)
	}
	return filter
}

// requireValues returns the answer to a request, and whether there is one yet.
func (a *attempt) requireValues(request ValuesRequest) (values []string, isResolved bool) {
	if values, isResolved = a.Inputs.Values[request.Key]; !isResolved {
		a.missing.Values = append(a.missing.Values, request)
	}
	return values, isResolved
}

// resolveLookup replaces the test's lookup with its values, and reports whether it could.
func (a *attempt) resolveLookup(test *plan.Predicate) bool {
	rows, kind := test.Lookup.Rows, test.Column.ValueType().Kind
	switch {
	case kind != plan.Text && kind != plan.Integer || test.ConvertsText():
		a.fallBack("its lookup compares a column that is neither text nor an integer")
	case source.CountRows(a.Snapshot[rows.Source.Name].ListPartsIn(rows.Window)) > maxLookupRows:
		a.fallBack(FallbackReason("its lookup reads over " + strconv.Itoa(maxLookupRows) + " rows"))
	default:
		key := plan.Key(a.Plan.Zone, test.Lookup, a.Snapshot.ListPartIDs(rows.AppendReads(nil, nil)))
		values, isResolved := a.requireValues(ValuesRequest{Key: key, Lookup: test.Lookup})
		test.Values, test.Lookup = values, nil
		return isResolved
	}
	return false
}

// resolveTextTest returns the values of column in segments that satisfy a test which only ClickHouse can evaluate.
func (a *attempt) resolveTextTest(test plan.Predicate, column segment.ColumnSpec, segments []*segment.Segment) []string {
	if test.ConvertsText() && strings.Contains(column.Column.Type, "DateTime") {
		a.fallBack("it reads a key whose values are times")
	}
	if len(segments) == 0 {
		return nil
	}
	values, _ := a.requireValues(ValuesRequest{Key: plan.Key(a.Plan.Zone, test, listIDs(segments)), Test: test, ListCandidates: func() ([]string, error) {
		distinct := map[string]struct{}{}
		for _, s := range segments {
			if err := s.ForEachText(column, func(text []byte) { distinct[string(text)] = struct{}{} }); err != nil {
				return nil, err
			}
		}
		return slices.Collect(maps.Keys(distinct)), nil
	}})
	return values
}

// compileTextTest returns the Texts and MatchText of an [exec.Predicate] for a test that is not negated.
func compileTextTest(test plan.Predicate) (texts []string, matchText func([]byte) bool) {
	var passes func(value string) bool
	switch test.Op {
	case plan.In:
		if !test.Elements {
			return test.Values, nil
		}
		listed := make(map[string]bool, len(test.Values))
		for _, value := range test.Values {
			listed[value] = true
		}
		passes = func(value string) bool { return listed[value] }
	case plan.IsSet:
		passes = func(value string) bool { return value != "" }
	case plan.StartsWith:
		passes = func(value string) bool { return strings.HasPrefix(value, test.Values[0]) }
	case plan.Contains:
		passes = func(value string) bool { return strings.Contains(value, test.Values[0]) }
	default:
		passes = func(value string) bool { return satisfiesOrder(test.Op, strings.Compare(value, test.Values[0])) }
	}
	return nil, func(text []byte) bool {
		if test.Elements && bytes.HasPrefix(text, []byte("[")) {
			return test.CheckElements(string(text), passes)
		}
		return passes(string(text))
	}
}

// satisfiesOrder reports whether the result of a three-way comparison satisfies Gt, Gte, Lt or Lte.
func satisfiesOrder(op plan.Op, order int) bool {
	return order > 0 && (op == plan.Gt || op == plan.Gte) || order < 0 && (op == plan.Lt || op == plan.Lte) || order == 0 && (op == plan.Gte || op == plan.Lte)
}

// compileIntegerTest returns the values that satisfy a test that is not negated.
// A listed value that is not how an integer prints, as a lookup may give, equals none.
func compileIntegerTest(test *plan.Predicate) (ranges []exec.Range) {
	switch test.Op {
	case plan.IsSet:
		return []exec.Range{exec.AllValues}
	case plan.In:
		for _, text := range test.Values {
			if value, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(value, 10) == text {
				ranges = append(ranges, exec.Range{Low: value, High: value})
			}
		}
		return sortRanges(ranges)
	}
	threshold, _ := new(big.Int).SetString(test.Values[0], 10)
	return compileOrder(test.Op, threshold, nil, nil)
}

// compileFloatTest is compileIntegerTest for values encoded by [segment.EncodeFloat]. NaN satisfies only IsSet.
func compileFloatTest(test *plan.Predicate) (ranges []exec.Range) {
	if test.Op == plan.IsSet {
		return []exec.Range{exec.AllValues}
	}
	for _, text := range test.Values {
		// A value beyond the type's range is parsed as an infinity.
		value, _ := strconv.ParseFloat(text, test.Column.ValueType().Bits)
		ranges = append(ranges, exec.Range{Low: segment.EncodeFloat(value), High: segment.EncodeFloat(value)})
	}
	if test.Op == plan.In {
		return sortRanges(ranges)
	}
	return compileOrder(test.Op, big.NewInt(ranges[0].Low), big.NewInt(segment.EncodeFloat(math.Inf(-1))), big.NewInt(segment.EncodeFloat(math.Inf(1))))
}

// compileOrder returns the integers from low to high that compare with threshold as op says. A nil end is open.
func compileOrder(op plan.Op, threshold, low, high *big.Int) []exec.Range {
	switch op {
	case plan.Gt:
		low = threshold.Add(threshold, big.NewInt(1))
	case plan.Gte:
		low = threshold
	case plan.Lt:
		high = threshold.Sub(threshold, big.NewInt(1))
	default:
		high = threshold
	}
	return exec.NewRanges(low, high, false)
}

func sortRanges(ranges []exec.Range) []exec.Range {
	slices.SortFunc(ranges, func(a, b exec.Range) int { return cmp.Compare(a.Low, b.Low) })
	return ranges
}
