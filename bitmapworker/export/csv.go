package export

import (
	"bufio"

	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// csvWriter escapes text as package listfile does, so that spreadsheets evaluate no cell as a formula and ids
// round-trip. Some write errors are ignored here, because bufio.Writer returns its first error from every later call.
type csvWriter struct {
	out     *bufio.Writer
	columns []column
}

func newCSVWriter(out *bufio.Writer, columns []column) *csvWriter {
	var header []byte
	for _, c := range columns {
		header = append(appendText(header, []byte(c.name)), ',')
	}
	header[len(header)-1] = '\n'
	_, _ = out.Write(header)
	return &csvWriter{out, columns}
}

func (w *csvWriter) writeIDs(page *dictionary.Page) (err error) {
	if page.IsDigits() || arePlainLines(page) {
		_, err = w.out.Write(page.Lines)
		return err
	}
	for id := range page.All() {
		_, err = w.out.Write(append(appendText(w.out.AvailableBuffer(), id), '\n'))
	}
	return err
}

func (w *csvWriter) writeRow(cells [][]byte) error {
	line := w.out.AvailableBuffer()
	for i, cell := range cells {
		switch w.columns[i].typ.Kind {
		case plan.Integer, plan.Decimal, plan.Float:
			line = append(line, cell...) // a negative number is no formula
		default:
			line = appendText(line, cell)
		}
		line = append(line, ',')
	}
	line[len(line)-1] = '\n'
	_, err := w.out.Write(line)
	return err
}

func (w *csvWriter) close() error { return nil }

func appendText(dst, text []byte) []byte {
	if isPlain(text) {
		return append(dst, text...)
	}
	dst = listfile.AppendLine(dst, string(text))
	return dst[:len(dst)-1]
}

func arePlainLines(page *dictionary.Page) bool {
	for id := range page.All() {
		if !isPlain(id) {
			return false
		}
	}
	return true
}

// isPlain reports whether text certainly needs no quoting or escaping. It is the fast path of appendText.
func isPlain(text []byte) bool {
	var escapeFlags byte
	for _, b := range text {
		escapeFlags |= needsEscaping[b]
	}
	return escapeFlags == 0 && (len(text) == 0 || text[0] != '-' && text[0] != '@')
}

var needsEscaping = func() (escapeFlags [256]byte) {
	for b := range escapeFlags {
		if letter := b | 0x20; (b < '-' || b > ':') && (letter < 'a' || letter > 'z') && b != '_' && b != '@' {
			escapeFlags[b] = 1
		}
	}
	return escapeFlags
}()
