// Package listfile reads the entries of a list: client ids, phones, e-mail addresses, or hashes of contacts.
//
// A list is any table that package tabular reads, with or without a header, or a slice of strings. A column's [Kind] is
// inferred from its header or else from its first values; if it is ambiguous, the error names the flag to pass. Every
// contact column is read, so a row may produce several entries.
package listfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

// MaxEntries is the size of the largest list.
const MaxEntries = 100_000_000

// ErrTooLong is returned for a list of more than [MaxEntries].
var ErrTooLong = fmt.Errorf("a list holds at most %d entries", MaxEntries)

// Entry is one identifier of a client.
type Entry struct {
	Kind Kind
	// Value is an id as written, a contact as package contacts normalises it, or a hash in lower-case hex. It may
	// share memory with a chunk of the file, so clone the few that are kept for long.
	Value string
	// Row counts the list's rows from 1. The entries of a row are consecutive.
	Row int64
}

// Options are the user's options for reading a list. All are optional.
type Options struct {
	// Kind is what the list holds. Phone and Email also take hashes.
	Kind Kind
	// DefaultKind, ID or Phone, is the kind of numbers that could be either. ID also applies to unnamed values that
	// resemble hashes.
	DefaultKind Kind
	// Column is the one column to read: its name, or its position from 1.
	Column string
	// Country is that of phones with no country code.
	Country string
	// Encoding, Separator, Sheet and Progress are as in [tabular.Options].
	Encoding, Separator, Sheet string
	Progress                   func(done, total int64)
}

// Summary counts what was read.
type Summary struct {
	// Rows leaves out the header, titles and blank rows.
	Rows    int64
	Entries int64
	// Invalid is the number of rows that gave no entry.
	Invalid int64
	// FirstInvalid shows the first of them, as in: line 7: "n/a".
	FirstInvalid string
	// Columns names the columns that were read, and IgnoredColumns the file's other columns. Both are nil for [ReadValues].
	Columns, IgnoredColumns []string
	// Notes are those of [tabular.File.Notes].
	Notes []string
}

// Read passes the entries of a file to emit, in constant memory. The path "-" is standard input. After an error
// the entries so far are not the list.
func Read(ctx context.Context, path string, options Options, emit func(Entry) error) (_ Summary, err error) {
	file, err := tabular.Open(path, tabular.Options{
		Encoding: options.Encoding, Separator: options.Separator, Sheet: options.Sheet, Progress: options.Progress,
		Header: options.findHeader, ShortRows: true,
	})
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	r := &reader{options: options, emit: emit, maxEntries: MaxEntries, locationUnit: "line", inTitles: !file.HasHeader, hasTextMarkers: file.HasTextMarkers()}
	if r.columns, err = options.selectColumns(file.Names, file.HasHeader, file.Head); err != nil {
		return Summary{}, err
	}
	names := file.Names
	err = file.Read(ctx, func(batch *tabular.Batch) error {
		if len(batch.Names) > len(names) {
			if err := r.reselectColumns(batch.Names, file.Head); err != nil {
				return err
			}
			names = slices.Clone(batch.Names)
		}
		return r.readBatch(batch)
	})
	if err != nil {
		return Summary{}, err
	}
	r.Notes = file.Notes()
	for index, name := range names {
		if slices.ContainsFunc(r.columns, func(c column) bool { return c.index == index }) {
			r.Columns = append(r.Columns, name)
		} else {
			r.IgnoredColumns = append(r.IgnoredColumns, name)
		}
	}
	return r.finish()
}

// ReadValues is [Read] for texts that come with no header, such as the elements of a SQL array.
func ReadValues(values []string, options Options, emit func(Entry) error) (Summary, error) {
	if len(values) > MaxEntries {
		return Summary{}, ErrTooLong
	}
	var head [][]string
	batch := &tabular.Batch{Columns: [][]string{values}, Lines: make([]int, len(values))}
	for i, value := range values {
		if batch.Lines[i] = i + 1; value != "" && len(head) < sampleRowCount {
			head = append(head, []string{value})
		}
	}
	r := &reader{options: options, emit: emit, maxEntries: MaxEntries, locationUnit: "element", isVerbatim: true}
	var err error
	if r.columns, err = options.selectColumns([]string{""}, false, head); err != nil {
		return Summary{}, err
	}
	if err := r.readBatch(batch); err != nil {
		return Summary{}, err
	}
	return r.finish()
}

type reader struct {
	Summary
	options        Options
	columns        []column
	emit           func(Entry) error
	maxEntries     int64
	locationUnit   string
	isVerbatim     bool // the values were not exported by a spreadsheet
	hasTextMarkers bool // as in [tabular.File.HasTextMarkers]
	inTitles       bool // no header was recognised, and no row has looked like data yet
}

// reselectColumns includes keys that first appear late in a JSON Lines file. It fails if that changes the selection for
// rows already read.
func (r *reader) reselectColumns(names []string, head [][]string) error {
	columns, err := r.options.selectColumns(names, true, head)
	if err != nil {
		return err
	}
	if len(columns) < len(r.columns) || !slices.Equal(columns[:len(r.columns)], r.columns) {
		return newAmbiguousColumnError(names)
	}
	r.columns = columns
	return nil
}

func (r *reader) readBatch(batch *tabular.Batch) error {
	for i, line := range batch.Lines {
		entries, lastCell := r.Entries, ""
		for _, c := range r.columns {
			cell := batch.Columns[c.index][i]
			if cell == "" {
				continue
			}
			if lastCell = cell; r.hasTextMarkers {
				if cell = tabular.CleanCell(cell); cell == "" {
					continue
				}
				if tabular.HasLostDigits(cell) {
					return fmt.Errorf("line %d: a spreadsheet has rounded %q: export the column as text", line, cell)
				}
			}
			if err := r.emitCell(c, cell, line); err != nil {
				return err
			}
		}
		if r.inTitles && r.Entries == entries && line <= maxTitleRows && !resemblesPhone(lastCell) && !strings.Contains(lastCell, "@") {
			continue // A title, or a header in words that are not known.
		}
		r.inTitles = false
		if r.Rows++; r.Entries == entries {
			if r.Invalid++; r.Invalid == 1 {
				r.FirstInvalid = fmt.Sprintf("%s %d: %.80q", r.locationUnit, line, lastCell)
			}
		}
	}
	return nil
}

func (r *reader) emitCell(c column, cell string, line int) error {
	if c.kind != ID {
		cell = trimContact(cell)
	}
	entry := Entry{Kind: ID, Value: cell, Row: r.Rows + 1}
	if c.acceptsFloats && !r.isVerbatim && (c.kind == ID || len(cell) < minHashLength) {
		if digits, ok := tabular.ParseWholeNumber(cell); ok {
			entry.Value = digits
		}
	}
	if c.kind != ID {
		var ok bool
		if entry.Kind, entry.Value, ok = r.parseContact(entry.Value); !ok {
			return nil
		}
	} else if err := dictionary.CheckIDLength(len(entry.Value)); err != nil {
		return fmt.Errorf("%s %d: %w", r.locationUnit, line, err)
	}
	if r.Entries++; r.Entries > r.maxEntries {
		return ErrTooLong
	}
	return r.emit(entry)
}

// parseContact classifies each cell individually, since a column may mix phones, e-mail addresses and their hashes.
func (r *reader) parseContact(cell string) (kind Kind, value string, ok bool) {
	switch kind, hex := parseHash(cell); {
	case kind != "":
		return kind, hex, true
	case strings.Contains(cell, "@"):
		value, ok = contact.NormalizeEmail(cell)
		return Email, value, ok
	case !resemblesPhone(cell):
		return "", "", false
	}
	value, ok = contact.NormalizePhone(cell, r.options.Country)
	return Phone, value, ok
}

// finish returns the summary. It fails if the list has rows but no valid entry, since such a suppression list would
// silently suppress no client.
func (r *reader) finish() (Summary, error) {
	if r.Entries > 0 || r.Rows == 0 && !r.inTitles {
		return r.Summary, nil
	}
	hint := "for client ids use --kind id"
	if r.options.Country == "" {
		hint += "; phones with no country code need --country"
	}
	return Summary{}, fmt.Errorf("no row holds a valid entry, starting with %s: %s", cmp.Or(r.FirstInvalid, "line 1"), hint)
}
