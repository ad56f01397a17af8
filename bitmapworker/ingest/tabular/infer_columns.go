package tabular

import (
	"fmt"
	"slices"
)

// undecided means that the decimal separator, or the order of day and month, is unknown.
const undecided = -1

// inferColumns derives s.Columns from the profiles.
func (s *Schema) inferColumns() error {
	decimalSeparator, order := s.inferDecimalSeparator(), s.inferDateOrder()
	for c, p := range s.profiles {
		column := Column{Name: s.file.Names[c], position: c + 1, role: p.role}
		if s.file.HasHeader && column.Name == formatDefaultName(c) && !p.firstValue.isSet() && !p.placeholder.isSet() {
			continue // A trailing separator on each line creates this column.
		}
		var err error
		switch {
		case p.roundedID.isSet():
			err = fmt.Errorf("%s is an id that a spreadsheet has rounded: export the column as text", s.formatCell(column.Name, p.roundedID))
		case s.file.declaresMap(c) && p.role == textRole && !s.hints.isText(s.file.Names, c):
			column.Type = Type{Kind: Map, Nullable: true}
		case !p.firstValue.isSet() && p.role == timeRole:
			column.Type.Kind = Date
		case !p.firstValue.isSet() && !p.placeholder.isSet():
			column.Type.Nullable = true
		case !p.firstValue.isSet() || p.isText:
			s.inferText(&column, p)
		case !p.firstNonBool.isSet():
			column.Type.Kind = Bool
		case !p.numbers[point].mismatch.isSet() || !p.numbers[comma].mismatch.isSet():
			err = s.inferNumber(&column, p, decimalSeparator)
		default:
			err = s.inferTime(&column, p, order)
		}
		if err != nil {
			return err
		}
		column.inferredKind = column.Type.Kind
		if !p.firstValue.isSet() && p.role != textRole { // Placeholders alone fit a column of any type.
			column.inferredKind = Empty
		}
		column.Type.Nullable = column.Type.Nullable || p.hasNulls
		if p.placeholder.isSet() && column.Type.Kind != Text {
			column.Type.Nullable = true
			s.addNotef("%s and its like are read as empty", s.formatCell(column.Name, p.placeholder))
		}
		column.cleansCells = p.textMarker.isSet() || p.invisibleEnd.isSet()
		if p.textMarker.isSet() {
			s.addNotef("%s and its like are read without the spreadsheet's text marker", s.formatCell(column.Name, p.textMarker))
		}
		if p.invisibleEnd.isSet() {
			s.addNotef("%s and its like are read without the invisible characters at either end", s.formatCell(column.Name, p.invisibleEnd))
		}
		if p.role == clientRole {
			s.applyEmailCase(&column, &p.emails)
		}
		s.Columns = append(s.Columns, column)
	}
	return nil
}

func (s *Schema) inferText(column *Column, p *columnProfile) {
	column.Type.Kind = Text
	column.Type.LowCardinality = p.role != clientRole && len(p.distinct) <= maxLowCardinalityValues && len(p.distinct)*4 <= p.sampledCount
	if w := p.getLastMismatch(); p.role != textRole && p.firstValue.isSet() {
		column.Cause = s.formatCell(column.Name, w)
		if p.possibleDate.isSet() {
			s.addNotef("%s", s.describePossibleDate(column.Name, p))
		} else if w.line > p.firstValue.line || s.beginsWithNumbers(column.position-1) {
			s.addNotef("%s makes the column text", column.Cause)
		}
	}
}

// beginsWithNumbers reports whether most of a column's first cells are numbers.
func (s *Schema) beginsWithNumbers(position int) bool {
	numbers := 0
	for _, row := range s.file.Head {
		if position < len(row) && isNumber(row[position]) {
			numbers++
		}
	}
	return numbers*2 > len(s.file.Head)
}

func (s *Schema) inferNumber(column *Column, p *columnProfile, decimalSeparator int) error {
	switch {
	case p.numbers[point].mismatch.isSet():
		decimalSeparator = comma
	case p.numbers[comma].mismatch.isSet() || !p.ambiguousNumber.isSet() || s.file.declaresPoint(column.position-1):
		decimalSeparator = point
	case decimalSeparator == undecided:
		return fmt.Errorf("%s may have a decimal mark or a thousands separator: say which with --decimal point or --decimal comma",
			s.formatCell(column.Name, p.ambiguousNumber))
	case decimalSeparator == comma && s.hints.Decimal == "":
		s.addNotef("%s and its like follow another column's decimal comma; --decimal point overrules that", s.formatCell(column.Name, p.ambiguousNumber))
	}
	column.Type, column.decimalSeparator = p.numbers[decimalSeparator].inferType(), decimalSeparator
	if column.hasFloatErrors = p.numbers[decimalSeparator].floatErrors.isDetected(); column.hasFloatErrors {
		s.addNotef("%s and its like are a float's error, and are rounded", s.formatCell(column.Name, p.numbers[decimalSeparator].floatErrors.first))
	}
	if collisions := &p.numbers[decimalSeparator].collisions; collisions.collidingCell.isSet() {
		s.addNotef("%s and the earlier %q become one number: if they are versions or codes, load with --text %q",
			s.formatCell(column.Name, collisions.collidingCell), collisions.earlierCell, column.Name)
	}
	if p.floatID.isSet() {
		s.addNotef("%s and its like are read as whole numbers", s.formatCell(column.Name, p.floatID))
	}
	return nil
}

func (s *Schema) inferTime(column *Column, p *columnProfile, order int) error {
	switch {
	case !p.hasNonCompactTime:
		return fmt.Errorf("%s may be a date and time or Unix time: write it as in 2024-12-31 20:05", s.formatCell(column.Name, p.firstValue))
	case s.hints.DateOrder != "" && p.times[order].mismatch.isSet():
		return s.newTimeError(column.Name, p.times[order].mismatch)
	case p.times[dayFirst].mismatch.isSet():
		order = monthFirst
	case p.times[monthFirst].mismatch.isSet() || !p.ambiguousDate.isSet():
		order = dayFirst
	case order == undecided && !p.times[dayFirst].hasUndottedDate: // Dotted dates are always day-first.
		order = dayFirst
	case order == undecided:
		return fmt.Errorf("%s may have the day or the month first: say which with --date-order dmy or --date-order mdy",
			s.formatCell(column.Name, p.ambiguousDate))
	}
	candidate := &p.times[order]
	column.Type, column.dateOrder, column.centuryStart = candidate.inferType(), order, p.centuryStart
	if candidate.hasLocalTime {
		column.timeZone = s.hints.TimeZone
		if zone := parseTimeZone(column.Name); zone != nil {
			column.timeZone = zone
			s.addNotef("column %q is read in %s, as its name says", column.Name, zone)
		}
	}
	if p.role == timeRole {
		s.MonthCount = candidate.countMonths()
	}
	if candidate.shortYear.isSet() {
		s.addNotef("%s and its like are read as years from %d to %d; --century sets the first",
			s.formatCell(column.Name, candidate.shortYear), p.centuryStart, p.centuryStart+99)
	}
	return nil
}

// inferDecimalSeparator returns the separator for ambiguous columns: the hint, else the one that the unambiguous
// columns agree on, else the point in formats that programs write with no other. It may return undecided.
func (s *Schema) inferDecimalSeparator() int {
	if s.hints.Decimal != "" {
		return slices.Index([]string{point: "point", comma: "comma"}, s.hints.Decimal)
	}
	d, isDelimited := s.file.format.(*delimitedFormat)
	consensus := s.findConsensus(func(p *columnProfile, decimalSeparator int) bool {
		return p.role == anyRole && !p.numbers[decimalSeparator].mismatch.isSet()
	})
	quotedComma := slices.ContainsFunc(s.profiles, func(p *columnProfile) bool {
		return p.ambiguousNumber.isSet() && p.numbers[comma].Scale > p.numbers[point].Scale && !p.isText
	})
	if consensus == undecided && (!isDelimited || d.separator == ',') && !quotedComma {
		return point
	}
	return consensus
}

func (s *Schema) inferDateOrder() int {
	if s.hints.DateOrder != "" {
		return slices.Index([]string{dayFirst: "dmy", monthFirst: "mdy"}, s.hints.DateOrder)
	}
	return s.findConsensus(func(p *columnProfile, order int) bool { return !p.times[order].mismatch.isSet() })
}

// findConsensus returns the candidate (0 or 1) that is the only match of some column, or undecided if both or neither
// are.
func (s *Schema) findConsensus(matches func(p *columnProfile, candidate int) bool) int {
	isOnlyMatch := func(candidate int) bool {
		return slices.ContainsFunc(s.profiles, func(p *columnProfile) bool { return matches(p, candidate) && !matches(p, 1-candidate) })
	}
	if isOnlyMatch(0) == isOnlyMatch(1) {
		return undecided
	}
	return slices.Index([]bool{isOnlyMatch(0), isOnlyMatch(1)}, true)
}

func (s *Schema) addNotef(format string, arguments ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, arguments...))
}

// IsEmpty reports whether the column has no values in the file, other than placeholders such as N/A.
func (c Column) IsEmpty() bool { return c.inferredKind == Empty }
