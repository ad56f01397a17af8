package tabular

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

// A role is what a column is for, which changes how its cells are read.
type role int

const (
	anyRole role = iota
	textRole
	clientRole
	timeRole
)

// Text is stored as LowCardinality if its first cardinalitySampleSize cells have at most maxLowCardinalityValues
// distinct values.
const (
	cardinalitySampleSize   = 100_000
	maxLowCardinalityValues = 10_000
)

// A sampleCell is a cell to quote in a message. The zero value is unset.
type sampleCell struct {
	line    int
	excerpt string
}

func (w *sampleCell) isSet() bool { return w.line > 0 }

// recordFirst stores cell, unless a cell is already stored.
func (w *sampleCell) recordFirst(line int, cell string) {
	if w.line == 0 {
		*w = sampleCell{line, formatExcerpt(cell)}
	}
}

func formatExcerpt(text string) string {
	if quoted := fmt.Sprintf("%.60q", text); quoted != strconv.Quote(text[:min(len(text), 300)]) {
		return quoted + "..."
	}
	return strconv.Quote(text)
}

// A columnProfile accumulates the types that a column could have. Each candidate type remains until its first
// mismatching cell.
type columnProfile struct {
	role role
	// The parameters of parsing, from the file's format, the column's name and the hints.
	cleansCells  bool
	hasDateOrder bool
	centuryStart int
	foldsEmails  bool

	numbers      [2]numberCandidate // by decimal separator
	times        [2]timeCandidate   // by order of day and month
	firstNonBool sampleCell
	isText       bool // every other candidate has a mismatch

	firstValue        sampleCell // the first value
	ambiguousNumber   sampleCell // a cell whose value depends on the decimal separator
	ambiguousDate     sampleCell // a cell that is a different date in each order
	hasNonCompactTime bool       // some time is not in the form 202412312005
	floatID           sampleCell
	roundedID         sampleCell
	hasNulls          bool
	placeholder       sampleCell
	textMarker        sampleCell // a cell that CleanCell takes a marker from
	invisibleEnd      sampleCell // a cell that CleanCell trims
	possibleDate      sampleCell // a cell like 10-12-14 that was not read as a date
	longID            sampleCell // the first client id of more than dictionary.MaxIDBytes
	longIDBytes       int
	emails            emailProfile

	rawFilter    rawValueFilter
	sampledCount int
	distinct     map[string]struct{}
}

type numberCandidate struct {
	mismatch sampleCell
	Type
	floatErrors     floatErrorDetector
	collisions      collisionDetector
	currency        string
	overflowsUint64 bool // for a 64-bit integer
}

type timeCandidate struct {
	mismatch sampleCell
	Type
	months          [((lastYear-firstYear+1)*12 + 63) / 64]uint64
	hasUndottedDate bool
	hasLocalTime    bool // some time of day names no offset
	shortYear       sampleCell
}

func newProfile(r role) *columnProfile {
	p := &columnProfile{role: r, isText: r == textRole, distinct: map[string]struct{}{}}
	for decimalSeparator := range p.numbers {
		p.numbers[decimalSeparator].collisions.cells = map[uint64]string{}
	}
	excluded := sampleCell{line: 1}
	if r != anyRole {
		p.firstNonBool, p.numbers[comma].mismatch = excluded, excluded
	}
	if r != anyRole && r != clientRole {
		p.numbers[point].mismatch = excluded
	}
	if r != anyRole && r != timeRole {
		p.times[dayFirst].mismatch, p.times[monthFirst].mismatch = excluded, excluded
	}
	return p
}

func (p *columnProfile) add(cells []string, lines []int) {
	for i, cell := range cells {
		if p.cleansCells && cell != "" && mayNeedCleaning(cell) {
			cell = p.clean(cell, lines[i])
		}
		switch {
		case cell == "" || cell == `\N`:
			p.hasNulls = true
		case p.isText:
			p.firstValue.recordFirst(lines[i], cell)
			if p.role == clientRole && HasLostDigits(cell) {
				p.roundedID.recordFirst(lines[i], cell)
			}
		default:
			p.testCandidates(cell, lines[i])
		}
		if p.role == clientRole && len(cell) > dictionary.MaxIDBytes/2 { // Folding cannot double the length.
			p.checkIDLength(cell, lines[i])
		}
		if p.role == clientRole && p.isText && cell != "" {
			p.emails.add(cell, lines[i])
		}
	}
	if p.isText && p.sampledCount < cardinalitySampleSize && len(p.distinct) <= maxLowCardinalityValues {
		p.sampledCount += len(cells)
		for _, cell := range cells {
			if _, known := p.distinct[cell]; !known {
				p.distinct[strings.Clone(cell[:min(len(cell), 100)])] = struct{}{}
			}
		}
	}
}

// checkIDLength records id in p.longID if its stored form exceeds dictionary.MaxIDBytes.
func (p *columnProfile) checkIDLength(id string, line int) {
	if p.foldsEmails {
		id = FoldEmail(id)
	}
	if len(id) > dictionary.MaxIDBytes && !p.longID.isSet() {
		p.longID.recordFirst(line, id)
		p.longIDBytes = len(id)
	}
}

// clean applies CleanCell and records its effect. A marker before digits makes an ordinary column text. One before a
// sign does not, as exporters put it there only to prevent a formula.
func (p *columnProfile) clean(cell string, line int) string {
	text, hasMarker := cleanCell(cell)
	if !hasMarker {
		if len(text) < len(cell) {
			p.invisibleEnd.recordFirst(line, cell)
		}
		return text
	}
	p.textMarker.recordFirst(line, cell)
	if p.role == anyRole && !p.isText && text != "" && text[0] != '-' && text[0] != '+' {
		p.numbers[point].mismatch.recordFirst(line, cell)
		p.numbers[comma].mismatch.recordFirst(line, cell)
	}
	return text
}

// testCandidates parses cell as each candidate type that has no mismatch yet.
func (p *columnProfile) testCandidates(cell string, line int) {
	if isPlaceholder(cell) {
		p.placeholder.recordFirst(line, cell)
		return
	}
	p.firstValue.recordFirst(line, cell)
	isNumber := (!p.numbers[point].mismatch.isSet() || !p.numbers[comma].mismatch.isSet()) && p.testNumber(cell, line)
	isTime := (!p.times[dayFirst].mismatch.isSet() || !p.times[monthFirst].mismatch.isSet()) && p.testTime(cell, line)
	if !p.firstNonBool.isSet() && !strings.EqualFold(cell, "true") && !strings.EqualFold(cell, "false") {
		p.firstNonBool.recordFirst(line, cell)
	}
	p.isText = !isNumber && !isTime && p.firstNonBool.isSet()
}

func (p *columnProfile) testNumber(cell string, line int) (matches bool) {
	var n number
	if p.role == clientRole {
		if matches = n.parseID(cell); !matches {
			p.numbers[point].mismatch.recordFirst(line, cell)
			if HasLostDigits(cell) {
				p.roundedID.recordFirst(line, cell)
			}
			return false
		}
		if n.plain != cell {
			p.floatID.recordFirst(line, cell)
		}
		p.numbers[point].add(&n)
		return true
	}
	for decimalSeparator := range p.numbers {
		candidate := &p.numbers[decimalSeparator]
		if candidate.mismatch.isSet() {
			continue
		}
		// A value of only digits is the same with either separator, so it is parsed once.
		if scale := n.scale; !matches || scale > 0 || len(n.plain) != len(cell) {
			if !n.parse(cell, decimalSeparator) || n.currency != "" && candidate.currency != "" && n.currency != candidate.currency {
				candidate.mismatch.recordFirst(line, cell)
				continue
			}
			if matches && n.scale != scale {
				p.ambiguousNumber.recordFirst(line, cell)
			}
		}
		candidate.add(&n)
		candidate.floatErrors.add(n, line, cell)
		if n.scale > 0 && !candidate.collisions.isDone {
			candidate.collisions.add(&n, line, cell)
		}
		matches = true
	}
	return matches
}

func (r *numberCandidate) add(n *number) {
	r.Digits, r.Scale = max(r.Digits, n.integerDigits), max(r.Scale, n.scale)
	if n.currency != "" {
		r.currency = n.currency
	}
	r.Negative = r.Negative || n.isNegative
	if n.integerDigits >= uint64Digits && n.scale == 0 {
		if _, err := strconv.ParseInt(n.plain, 10, 64); err != nil {
			_, err = strconv.ParseUint(n.plain, 10, 64)
			r.Wide, r.overflowsUint64 = true, r.overflowsUint64 || err != nil
		}
	}
}

func (r *numberCandidate) inferType() Type {
	t := r.Type
	switch {
	case t.Scale > 0 || r.currency != "":
		if t.Kind = Decimal; r.floatErrors.isDetected() {
			t.Digits, t.Scale = t.Digits+1, r.floatErrors.scale // 9.999999999999998 gains a digit.
		}
	case r.overflowsUint64: // For example, an account number.
		return Type{Kind: Text}
	default:
		t.Kind = Integer
	}
	return t.fitToDigits()
}

func (p *columnProfile) testTime(cell string, line int) (matches bool) {
	p.hasNonCompactTime = p.hasNonCompactTime || !isCompactTimestamp(cell)
	var ts parsedTimestamp
	for order := range p.times {
		candidate := &p.times[order]
		if candidate.mismatch.isSet() {
			continue
		}
		if day := ts.day; !matches || ts.usedDateOrder {
			isTime := ts.parseForRole(cell, order, p.role, p.centuryStart)
			if isTime && ts.resemblesCode && !p.hasDateOrder {
				p.possibleDate.recordFirst(line, cell)
				isTime = false
			}
			if !isTime {
				candidate.mismatch.recordFirst(line, cell)
				continue
			}
			if matches && ts.day != day {
				p.ambiguousDate.recordFirst(line, cell)
			}
		}
		candidate.add(&ts)
		if ts.hasShortYear {
			candidate.shortYear.recordFirst(line, cell)
		}
		matches = true
	}
	return matches
}

// parseForRole is parse, but also accepts a numeric time if r is timeRole.
func (ts *parsedTimestamp) parseForRole(cell string, order int, r role, centuryStart int) bool {
	if r == timeRole && len(cell) > 4 && cell[4] != '-' && ts.parseNumeric(cell) {
		return true
	}
	if !ts.parse(cell, order) {
		return false
	}
	if ts.hasShortYear {
		ts.setCentury(centuryStart)
		return ts.isValidDate()
	}
	return true
}

func (r *timeCandidate) add(ts *parsedTimestamp) {
	month := (ts.year-firstYear)*12 + ts.month - 1
	r.months[month/64] |= 1 << (month % 64)
	r.Wide = r.Wide || ts.year <= 1970 || ts.year > 2105
	r.HasLateYear = r.HasLateYear || ts.year >= LateYear
	r.hasUndottedDate = r.hasUndottedDate || ts.usedDateOrder && !ts.isDotted
	if ts.hasTime {
		r.Kind, r.hasLocalTime = Time, r.hasLocalTime || !ts.hasOffset
	}
	for ts.nanos != 0 && ts.nanos%int(powersOfTen[9-r.Scale]) != 0 {
		r.Scale += 3
	}
}

func (r *timeCandidate) inferType() Type {
	t := r.Type
	if t.Kind = max(t.Kind, Date); t.HasLateYear {
		t.Scale = min(t.Scale, 6)
	}
	return t
}

func (r *timeCandidate) countMonths() (months int) {
	for _, word := range r.months {
		months += bits.OnesCount64(word)
	}
	return months
}

// getLastMismatch returns the cell that eliminated the last candidate type.
func (p *columnProfile) getLastMismatch() sampleCell {
	last := p.firstNonBool
	for _, w := range []sampleCell{p.numbers[0].mismatch, p.numbers[1].mismatch, p.times[0].mismatch, p.times[1].mismatch} {
		if w.line > last.line || last.excerpt == "" {
			last = w
		}
	}
	return last
}
