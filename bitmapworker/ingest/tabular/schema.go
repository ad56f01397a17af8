package tabular

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

// Hints are the user's options for interpreting a file's columns. Names are matched by [FindColumn].
type Hints struct {
	// Client names the column of ids. They are whole numbers if that keeps their text, and else text.
	Client string
	// Time names a column that must hold dates or times. It is optional.
	Time string
	// Text names columns to keep as written, if the file has them.
	Text []string
	// DateOrder is "dmy" or "mdy". By default it is inferred.
	DateOrder string
	// Decimal is "point" or "comma", the decimal separator of ambiguous numbers. By default it is inferred.
	Decimal string
	// CenturyStart is the first of the 100 years that two-digit years stand for. The default is 1950, or 99 years ago
	// in a column that is named as a date of birth.
	CenturyStart int
	// TimeZone is that of times with no offset, unless the column's name gives one. The default is Encode's zone.
	TimeZone *time.Location
	// EmailCase applies to client ids that are e-mail addresses.
	EmailCase EmailCase
}

// Header is an [Options.Header] that takes the first row to name the client and time columns.
func (h Hints) Header(head [][]string) int {
	return slices.IndexFunc(head, func(row []string) bool {
		return FindColumn(row, h.Client) >= 0 && (h.Time == "" || FindColumn(row, h.Time) >= 0)
	})
}

func (h Hints) isText(names []string, column int) bool {
	return slices.ContainsFunc(h.Text, func(name string) bool { return FindColumn(names, name) == column })
}

// Column is a column with its inferred type.
type Column struct {
	Name string
	Type Type
	// Cause says which cell made the column text, if earlier cells were something else.
	Cause string

	position         int // in the file, from 1; 0 if the file does not have the column
	role             role
	inferredKind     Kind // what the file's cells are, whatever Type is changed to
	decimalSeparator int
	dateOrder        int
	hasFloatErrors   bool
	centuryStart     int
	timeZone         *time.Location // of times with no offset, if not the default
	cleansCells      bool
	foldsEmails      bool
}

// Schema is the result of [InferSchema].
type Schema struct {
	Columns []Column
	// Client and Time are the names that the file has for the hinted columns.
	Client, Time string
	Rows         int64
	// HasEmailIDs is set if some client id matches [EmailPattern].
	HasEmailIDs bool
	// HasUpperCaseEmailIDs is set if some such id has an upper-case letter in the file.
	HasUpperCaseEmailIDs bool
	// MonthCount is the number of different months in the time column.
	MonthCount int
	// Digest is the SHA-256 of the content, unzipped and decoded.
	Digest []byte
	// Notes describe, for the user, each conversion that was applied to values.
	Notes []string

	file        *File
	hints       Hints
	profiles    []*columnProfile
	clientIndex int
	checksum    uint32 // a CRC-32 by which Encode detects a changed file, more cheaply than by Digest
}

// InferSchema reads the whole file and gives each column the narrowest type that holds all its cells exactly.
func InferSchema(ctx context.Context, file *File, hints Hints) (*Schema, error) {
	if start := hints.CenturyStart; start != 0 && (start < firstYear || start > lastYear-99) {
		return nil, fmt.Errorf("--century is a year from %d to %d, not %d", firstYear, lastYear-99, start)
	}
	s := &Schema{file: file, hints: hints, clientIndex: -1}
	s.addProfiles(file.Names)
	if _, isJSONLines := file.format.(*jsonLinesFormat); !isJSONLines {
		if err := s.checkKeyColumns(); err != nil {
			return nil, err
		}
	}
	file.selectRawColumns(func(c int, l *leaf) bool { return l.canInferFromRaw(s.profiles[c].role) })
	digest, checksum := sha256.New(), crc32.NewIEEE()
	skipped, err := s.readDataRows(ctx, io.MultiWriter(digest, checksum), func(batch *Batch) error {
		s.addProfiles(batch.Names)
		for c, cells := range batch.Columns {
			p := s.profiles[c]
			if raw := batch.getRawColumn(c); raw != nil {
				p.addRawValues(raw, batch.Lines)
			} else {
				p.add(cells, batch.Lines)
			}
			if p.longID.isSet() {
				return fmt.Errorf("%s: %w", s.formatCell(batch.Names[c], p.longID), dictionary.CheckIDLength(p.longIDBytes))
			}
			if p.role == timeRole && p.isText {
				if p.possibleDate.isSet() {
					return errors.New(s.describePossibleDate(batch.Names[c], p))
				}
				return s.newTimeError(batch.Names[c], p.getLastMismatch())
			}
		}
		s.Rows += int64(len(batch.Lines))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := s.checkKeyColumns(); err != nil {
		return nil, err
	}
	s.Digest, s.checksum, s.Notes = digest.Sum(nil), checksum.Sum32(), slices.Concat(file.notes, skipped)
	if err := s.inferColumns(); err != nil {
		return nil, err
	}
	return s, nil
}

// addProfiles starts a profile for each column that is new among names.
func (s *Schema) addProfiles(names []string) {
	for c := len(s.profiles); c < len(names); c++ {
		r := anyRole
		switch {
		case s.Client == "" && FindColumn(names, s.hints.Client) == c:
			r, s.Client, s.clientIndex = clientRole, names[c], c
		case s.Time == "" && FindColumn(names, s.hints.Time) == c:
			r, s.Time = timeRole, names[c]
		case s.file.declaresText(c), s.hints.isText(names, c):
			r = textRole
		}
		p := newProfile(r)
		p.hasNulls = s.Rows > 0
		p.cleansCells, p.hasDateOrder, p.centuryStart = s.file.HasTextMarkers(), s.hints.DateOrder != "", s.hints.getCenturyStart(names[c])
		p.foldsEmails = s.hints.EmailCase == FoldEmailCase
		s.profiles = append(s.profiles, p)
	}
}

func (s *Schema) checkKeyColumns() error {
	names := s.file.Names
	if !s.file.HasHeader { // The intended header is most likely the first row with the most non-empty cells.
		names = nil
		for _, row := range s.file.Head {
			if row = slices.DeleteFunc(slices.Clone(row), func(cell string) bool { return cell == "" }); len(row) > len(names) {
				names = row
			}
		}
	}
	for _, name := range []string{s.hints.Client, s.hints.Time} {
		if name != "" && FindColumn(names, name) < 0 && FindColumn(s.file.Names, name) < 0 {
			return fmt.Errorf("there is no column %q; the file has %.500q", name, strings.Join(names, ", "))
		}
	}
	switch {
	case s.Client == "":
		return fmt.Errorf("no row near the top is a header with the column %q", s.hints.Client)
	case s.hints.Time != "" && s.Time == "":
		return fmt.Errorf("the column %q cannot be both the client and the time", s.hints.Time)
	}
	return nil
}

// readDataRows passes consume all rows except a leading row of units and a trailing row of totals, and returns a note
// for each that it skipped.
func (s *Schema) readDataRows(ctx context.Context, digest io.Writer, consume func(*Batch) error) (skipped []string, err error) {
	_, isDelimited := s.file.format.(*delimitedFormat)
	first := true
	err = s.file.read(ctx, digest, func(batch *Batch) error {
		if isDelimited && first && len(batch.Lines) > 1 && s.isUnitsRow(batch.getRow(0), batch.getRow(1)) {
			skipped = append(skipped, fmt.Sprintf("%s holds units and is left out", s.file.formatLocation(batch.Lines[0])))
			batch.sliceRows(1, len(batch.Lines))
		}
		if end := len(batch.Lines) - 1; isDelimited && batch.isLast && s.isTotalsRow(batch.getRow(end)) {
			skipped = append(skipped, fmt.Sprintf("%s holds totals and is left out", s.file.formatLocation(batch.Lines[end])))
			batch.sliceRows(0, end)
		}
		first = false
		return consume(batch)
	})
	return skipped, err
}

// isUnitsRow reports whether a row belongs to no client and has only words, each above a number.
func (s *Schema) isUnitsRow(row, next []string) bool {
	for c, cell := range row {
		if cell != "" && (c == s.clientIndex || strings.ContainsAny(cell, "0123456789") || !isNumber(next[c])) {
			return false
		}
	}
	return true
}

// isTotalsRow reports whether a row belongs to no client and is the word "total" followed by numbers.
func (s *Schema) isTotalsRow(row []string) bool {
	label := slices.IndexFunc(row, func(cell string) bool { return cell != "" })
	words := []string{"total", "totals", "grand total", "sum", "итого", "всего", "summe", "gesamt"}
	if label < 0 || !slices.Contains(words, strings.ToLower(strings.TrimRight(row[label], ": "))) ||
		label != s.clientIndex && row[s.clientIndex] != "" {
		return false
	}
	totals := row[label+1:]
	return !isBlank(totals) && !slices.ContainsFunc(totals, func(cell string) bool {
		return cell != "" && !isNumber(cell)
	})
}

func (s *Schema) newTimeError(name string, w sampleCell) error {
	as := ""
	if s.hints.DateOrder != "" {
		as = " in the order " + s.hints.DateOrder
	}
	return fmt.Errorf("%s cannot be read as a date or time%s from %d to %d", s.formatCell(name, w), as, firstYear, lastYear)
}

func (s *Schema) describePossibleDate(name string, p *columnProfile) string {
	return s.formatCell(name, p.possibleDate) + " is read as a date only with --date-order dmy or --date-order mdy"
}

// formatCell returns the location and text of a cell, for a message.
func (s *Schema) formatCell(name string, w sampleCell) string {
	return fmt.Sprintf("%s, column %q: %s", s.file.formatLocation(w.line), name, w.excerpt)
}
