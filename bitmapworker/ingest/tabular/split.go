package tabular

import (
	"fmt"
	"strings"
)

// A splitter cuts delimited text into cells.
//
// encoding/csv is unsuitable. To accept 12" in a cell it needs LazyQuotes, with which an unclosed quote silently
// consumes the following rows; it does not limit a row's size; and it does not end a line at a lone CR.
type splitter struct {
	separator    byte
	isTerminator [256]bool // what ends an unquoted cell
	isPadding    [256]bool // what is trimmed from around one
	hasCodeFence bool      // the text is a block of code, copied from Markdown
	cells        []string
}

const codeFence = "```"

// ByteOrderMark is left out at the start of any row of delimited text, unless it is inside quotes.
const ByteOrderMark = "\ufeff"

func newSplitter(separator byte, hasCodeFence bool) *splitter {
	s := &splitter{separator: separator, hasCodeFence: hasCodeFence}
	s.isTerminator[separator], s.isTerminator['\n'], s.isTerminator['\r'] = true, true, true
	s.isPadding[' '], s.isPadding['\t'], s.isPadding[0] = true, true, true
	s.isPadding[separator] = false
	return s
}

// split reads the row at the start of the window into s.cells, and returns the bytes and lines that it takes. It
// returns no bytes if the window does not hold a whole row.
func (s *splitter) split(w *textWindow) (bytes, lines int, err error) {
	text, i := w.unread, 0
	if strings.HasPrefix(text, ByteOrderMark) { // Files were joined end to end.
		i = len(ByteOrderMark)
	}
	s.cells = s.cells[:0]
	for {
		for i < len(text) && s.isPadding[text[i]] {
			i++
		}
		start := i
		if i < len(text) && text[i] == '"' {
			cell, end, closed := s.parseQuoted(text, i)
			switch {
			case !closed && !w.atEOF:
				return 0, 0, nil
			case !closed:
				return 0, 0, fmt.Errorf("line %d: a quote is never closed", w.line+lines)
			case end == len(text) || s.isTerminator[text[end]]:
				s.cells, i = append(s.cells, cell), end
				lines += strings.Count(cell, "\n")
			case strings.ContainsAny(cell, "\r\n"):
				return 0, 0, fmt.Errorf("line %d: a quote is never closed", w.line+lines)
			} // Otherwise the quotes are part of the text, as in: "Best" coffee
		}
		if i == start {
			for i < len(text) && !s.isTerminator[text[i]] {
				i++
			}
			end := i
			for end > start && s.isPadding[text[end-1]] {
				end--
			}
			s.cells = append(s.cells, text[start:end])
		}

		switch {
		case i < len(text) && text[i] == s.separator:
			i++
		case i+1 >= len(text) && !w.atEOF: // The row may go on, or an LF may follow its CR.
			return 0, 0, nil
		case strings.HasPrefix(text[i:], "\r\n"):
			return i + 2, lines + 1, nil
		default:
			return min(i+1, len(text)), lines + 1, nil
		}
	}
}

// parseQuoted reads the cell whose opening quote is at text[open]. The end lies past the closing quote and any padding.
func (s *splitter) parseQuoted(text string, open int) (cell string, end int, closed bool) {
	hasEscapedQuote := false
	for end = open + 1; ; end++ {
		n := strings.IndexByte(text[end:], '"')
		if n < 0 {
			return "", 0, false
		}
		if end += n + 1; end == len(text) || text[end] != '"' {
			break
		}
		hasEscapedQuote = true
	}
	if cell = text[open+1 : end-1]; hasEscapedQuote {
		cell = strings.ReplaceAll(cell, `""`, `"`)
	}
	for end < len(text) && s.isPadding[text[end]] {
		end++
	}
	return cell, end, true
}

// hasRow reports whether the cells are part of the table.
func (s *splitter) hasRow() bool {
	return !isBlank(s.cells) && (!s.hasCodeFence || len(s.cells) > 1 || !strings.HasPrefix(s.cells[0], codeFence))
}

func isBlank(cells []string) bool {
	for _, cell := range cells {
		if cell != "" {
			return false
		}
	}
	return true
}
