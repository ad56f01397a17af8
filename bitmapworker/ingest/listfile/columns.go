package listfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

const (
	// maxTitleRows is the number of leading rows that are searched for a header.
	maxTitleRows = 10
	// sampleRowCount is how many values decide a column's kind.
	sampleRowCount = 200
)

// A column is a candidate column of the list.
type column struct {
	index         int
	name          string
	headerKind    Kind // by its header
	kind          Kind
	acceptsFloats bool // whole numbers may be written as 17850.0
}

// findHeader returns the index of the header row, or -1. Only rows that look like titles may precede it, so a list
// without a header keeps its first rows even if a later id equals a header word.
func (o Options) findHeader(head [][]string) int {
	for i, row := range head[:min(len(head), maxTitleRows)] {
		nonEmpty := slices.DeleteFunc(slices.Clone(row), func(cell string) bool { return cell == "" })
		if slices.ContainsFunc(nonEmpty, func(cell string) bool { return classifyValue(cell, o.Country) != ID }) {
			break
		}
		_, err := strconv.Atoi(o.Column)
		if err != nil && tabular.FindColumn(row, o.Column) >= 0 ||
			slices.ContainsFunc(nonEmpty, func(cell string) bool { return classifyHeader(cell) != "" }) {
			return i
		}
		if len(head[len(head)-1]) == 1 && !strings.ContainsAny(nonEmpty[0], " #:") {
			break
		}
	}
	return -1
}

// selectColumns returns the columns to read.
func (o Options) selectColumns(names []string, hasHeader bool, head [][]string) ([]column, error) {
	var all []column
	for index, name := range names {
		c := column{index: index, name: name}
		if hasHeader {
			c.headerKind = classifyHeader(name)
		}
		var values []string
		for _, row := range head {
			if index < len(row) && row[index] != "" {
				values = append(values, row[index])
			}
		}
		c.inferKind(values, o.Country)
		all = append(all, c)
	}

	selected, err := o.filterCandidates(all)
	if err != nil {
		return nil, err
	}
	for i := range selected {
		c := &selected[i]
		switch {
		case o.Kind != "":
			c.kind = o.Kind
		case c.kind == digitsOnly && o.DefaultKind != "", c.kind.isHash() && c.headerKind == "" && o.DefaultKind == ID:
			c.kind = o.DefaultKind
		case c.kind == digitsOnly:
			return nil, errors.New("the numbers may be client ids or phones: say which with --kind id or --kind phone")
		case c.kind == "":
			c.kind = ID
		}
		c.acceptsFloats = c.acceptsFloats || c.kind != ID
	}
	return selected, nil
}

// inferKind sets c.kind from the header and the first values. It stays empty if there are neither.
func (c *column) inferKind(values []string, country string) {
	kindCounts := map[Kind]int{}
	c.acceptsFloats = true // R writes 1e+05 among plain integers, so the sample need not contain a float.
	for _, value := range values {
		kindCounts[classifyValue(value, country)]++
		_, isInteger := tabular.ParseWholeNumber(value)
		c.acceptsFloats = c.acceptsFloats && isInteger
	}

	contact := Email
	for _, kind := range []Kind{Phone, MD5, SHA256, SHA512} {
		if kindCounts[kind] > kindCounts[contact] {
			contact = kind
		}
	}
	contactCount := len(values) - kindCounts[ID] - kindCounts[digitsOnly]
	switch {
	case c.headerKind == ID || len(values) == 0:
		c.kind = c.headerKind
	case contactCount > 0 && (c.headerKind != "" || contactCount+kindCounts[digitsOnly] >= kindCounts[ID]):
		c.kind = contact
	case c.headerKind != "":
		c.kind = c.headerKind
	case kindCounts[digitsOnly] > 0 && kindCounts[digitsOnly] >= kindCounts[ID]:
		c.kind = digitsOnly
	default:
		c.kind = ID
	}
}

// filterCandidates selects Options.Column if it is set, else the columns that a header identifies, else those that look
// like contacts.
func (o Options) filterCandidates(all []column) ([]column, error) {
	names := make([]string, len(all))
	for i, c := range all {
		names[i] = c.name
	}
	if o.Column != "" {
		index := tabular.FindColumn(names, o.Column)
		if n, err := strconv.Atoi(o.Column); index < 0 && err == nil {
			index = n - 1
		}
		if index < 0 || index >= len(all) {
			return nil, fmt.Errorf("there is no column %q; the file has %.500q", o.Column, strings.Join(names, ", "))
		}
		return all[index : index+1], nil
	}

	nonEmpty := filterColumns(all, func(c column) bool { return c.kind != "" })
	if len(nonEmpty) <= 1 {
		return append(nonEmpty, all[0])[:1], nil
	}
	ids := filterColumns(nonEmpty, func(c column) bool { return c.headerKind == ID })
	contactColumns := filterColumns(nonEmpty, func(c column) bool { return c.kind != ID && (c.kind != digitsOnly || o.Kind == Phone) })
	if o.Kind != "" {
		contactColumns = filterColumns(contactColumns, func(c column) bool {
			return c.kind == o.Kind || c.kind == digitsOnly || c.headerKind == o.Kind && !o.Kind.isHash()
		})
	}
	// A column of unnamed numbers beside e-mail addresses may hold phones, which must not be ignored silently.
	isAmbiguous := o.Kind == "" && !slices.ContainsFunc(nonEmpty, func(c column) bool { return c.headerKind == Phone }) &&
		slices.ContainsFunc(nonEmpty, func(c column) bool { return c.kind == digitsOnly })
	switch {
	case len(ids) == 1 && (o.Kind == ID || o.Kind == "" && len(contactColumns) == 0):
		return ids, nil
	case len(contactColumns) > 0 && (o.Kind != "" || len(ids) == 0 && !isAmbiguous):
		return contactColumns, nil
	}
	return nil, newAmbiguousColumnError(names)
}

func newAmbiguousColumnError(names []string) error {
	return fmt.Errorf("the list could be any of the columns %.500q: say which with --column, or what it holds with --kind",
		strings.Join(names, ", "))
}

func filterColumns(columns []column, predicate func(column) bool) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !predicate(c) })
}
