package tabular

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// delimitedFormat reads CSV, TSV and similar text.
type delimitedFormat struct {
	file            *File
	separator       byte
	hasCodeFence    bool
	skippedRowCount int      // the non-blank rows above the data
	header          []string // as written
	minCellCount    int      // the cells that a row must have
}

// separatorLinePattern matches Excel's sep= directive.
var separatorLinePattern = regexp.MustCompile(`^"?sep=(.)"?[\r\n]`)

// openDelimited detects the separator and the header. It prefers a separator with which a header is found, and then the
// one that gives the most rows the same width.
func (f *File) openDelimited(text *textWindow) error {
	separators, directiveRowCount := "\t;|,", 0
	if match := separatorLinePattern.FindStringSubmatch(text.unread); match != nil {
		separators, directiveRowCount = match[1][:1], 1
	}
	switch requested := f.options.Separator; {
	case requested == "tab" || requested == `\t`:
		separators = "\t"
	case len(requested) == 1 && !strings.ContainsAny(requested, "\"\r\n"):
		separators = requested
	case requested != "":
		return fmt.Errorf("--separator is one character or the word tab, not %q", requested)
	}
	for len(text.unread) < 4*chunkBytes && !text.atEOF {
		if err := text.fill(); err != nil {
			return err
		}
	}

	var best separatorCandidate
	hasCodeFence := strings.HasPrefix(text.unread, codeFence)
	for i, separator := range []byte(separators) {
		t := evaluateSeparator(*text, newSplitter(separator, hasCodeFence), directiveRowCount, f.options.Header)
		if i == 0 || t.isBetterThan(best) {
			best = t
		}
	}
	d := &delimitedFormat{file: f, separator: best.separator, hasCodeFence: hasCodeFence, skippedRowCount: directiveRowCount + best.headerIndex + 1}
	f.format, f.HasHeader = d, best.headerIndex >= 0
	names := make([]string, best.width)
	if f.HasHeader {
		d.header = best.head[best.headerIndex]
		names = cleanCells(d.header)
	}
	if f.sheet != nil && len(names) < f.sheet.columnCount { // A sheet's rows end at their last value.
		names = slices.Concat(names, make([]string, f.sheet.columnCount-len(names)))
	}
	for i, name := range names {
		if err := f.addName(name); err != nil {
			return err
		}
		if name != "" && !f.options.ShortRows {
			d.minCellCount = i + 1
		}
	}
	return nil
}

// A separatorCandidate is the result of splitting the first rows with one separator.
type separatorCandidate struct {
	separator     byte
	head          [][]string
	headerIndex   int
	width         int // of the widest row
	modalRowCount int // the number of rows with the most common width, if most rows have several cells
}

func evaluateSeparator(text textWindow, s *splitter, skip int, findHeader func([][]string) int) separatorCandidate {
	t := separatorCandidate{separator: s.separator, headerIndex: -1, width: 1}
	rowsOfWidth := map[int]int{}
	for len(t.head) < headRows {
		bytes, _, err := s.split(&text)
		if bytes == 0 || err != nil { // An error recurs, with its line, when the rows are read.
			break
		}
		text.unread = text.unread[bytes:]
		if skip--; skip < 0 && s.hasRow() {
			t.head = append(t.head, slices.Clone(s.cells))
			rowsOfWidth[len(s.cells)]++
		}
	}
	for width, rows := range rowsOfWidth {
		t.width = max(t.width, width)
		if width > 1 && (rowsOfWidth[1]*2 <= len(t.head) || len(t.head[0]) > 1) {
			t.modalRowCount = max(t.modalRowCount, rows)
		}
	}
	switch {
	case len(t.head) == 0:
	case findHeader == nil:
		t.headerIndex = 0
	default:
		cleaned := make([][]string, len(t.head))
		for i, row := range t.head {
			cleaned[i] = cleanCells(row)
		}
		t.headerIndex = findHeader(cleaned)
	}
	return t
}

func cleanCells(cells []string) []string {
	cleaned := make([]string, len(cells))
	for i, cell := range cells {
		cleaned[i] = CleanCell(cell)
	}
	return cleaned
}

// isBetterThan is false on a tie, so the earlier separator wins. The comma is tried last, as it is the most likely to
// occur in text.
func (t separatorCandidate) isBetterThan(other separatorCandidate) bool {
	return cmp.Or(cmp.Compare(min(t.headerIndex, 0), min(other.headerIndex, 0)), cmp.Compare(t.modalRowCount, other.modalRowCount)) > 0
}

func (d *delimitedFormat) read(out *batcher, digest io.Writer) error {
	text, err := d.file.openText(digest)
	if err != nil {
		return err
	}
	s, skip, width := newSplitter(d.separator, d.hasCodeFence), d.skippedRowCount, len(d.file.Names)
	for text.unread != "" || !text.atEOF {
		bytes, lines, err := s.split(text)
		if err != nil {
			return err
		}
		if bytes == 0 {
			if err := text.fill(); err != nil {
				return err
			}
			continue
		}
		line := text.line
		if d.file.sheet != nil { // Messages use the sheet's row numbers, ignoring line breaks inside cells.
			lines = 1
		}
		if err := text.consume(bytes, lines); err != nil {
			return err
		}
		switch cells := s.cells; {
		case !s.hasRow():
			continue
		case skip > 0:
			skip--
			continue
		case width > 1 && slices.Equal(cells, d.header): // Files were joined end to end.
			continue
		case len(cells) < d.minCellCount || len(cells) > width && !isBlank(cells[width:]):
			return fmt.Errorf("line %d has %s where the table has %s", line,
				english.Plural(len(cells), "cell", ""), english.Plural(width, "column", ""))
		}
		for len(s.cells) < width {
			s.cells = append(s.cells, "")
		}
		if err := out.add(s.cells[:width], line, bytes); err != nil {
			return err
		}
	}
	return nil
}
