package tabular

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a file's width. The number of rows is unlimited.
const (
	MaxColumns  = 1000
	MaxRowBytes = 16 << 20
)

// ErrEmpty is returned for a file that holds nothing, not even a header.
var ErrEmpty = errors.New("the file is empty")

var errTooManyColumns = fmt.Errorf("the file has more than %d columns", MaxColumns)

// Options control how a file is split into cells. All are optional.
type Options struct {
	// Encoding is that of text with no byte-order mark, such as "windows-1251". The default is UTF-8.
	Encoding string
	// Separator is one character, or "tab". By default it is found from the first rows.
	Separator string
	// Sheet is the name of the sheet to read from a workbook. By default it is the first visible one.
	Sheet string
	// Header returns which of the first rows of delimited text is the header, or -1 for none. Rows above it are
	// titles. By default it is the first.
	Header func(head [][]string) int
	// ShortRows lets a row leave out its last cells. By default that is an error, as it marks a truncated file.
	ShortRows bool
	// Progress is called with the number of bytes that the current pass has read.
	Progress func(done, total int64)
}

// File is an open table, which can be read any number of times.
type File struct {
	// Names are the columns' names, made distinct. In JSON Lines, reading may find more.
	Names []string
	// HasHeader is false if the names are generated: column_1, column_2 and so on.
	HasHeader bool
	// Head holds the first rows of data, each as wide as Names.
	Head [][]string

	options   Options
	encoding  encoding.Encoding
	data      *os.File
	size      int64
	isGzipped bool
	format    format
	sheet     *sheet // set if the text was converted from a workbook
	notes     []string
}

// A format reads one kind of file.
type format interface {
	// read passes the rows to out, and writes the decompressed, decoded content to digest.
	read(out *batcher, digest io.Writer) error
}

var jsonArrayPattern = regexp.MustCompile(`^\[\s*\{`)

// Open opens a file and reads its first rows. The format is known by the content, not by the name. The path "-" is
// standard input; that and other pipes are copied to a temporary file.
func Open(path string, options Options) (*File, error) {
	f := &File{options: options, encoding: encoding.Nop, data: os.Stdin}
	var err error
	if name := strings.ToLower(options.Encoding); name != "" && name != "utf-8" && name != "utf8" {
		if f.encoding, err = htmlindex.Get(name); err != nil {
			return nil, fmt.Errorf("unknown encoding %q: use a name such as windows-1252 or utf-16le", name)
		}
	}
	if path != "-" {
		if f.data, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	if err := f.detectFormat(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() error { return f.data.Close() }

func (f *File) detectFormat() error {
	info, err := f.data.Stat()
	if err != nil {
		return err
	}
	f.size = info.Size()
	if !info.Mode().IsRegular() {
		if err := f.spool(f.data); err != nil {
			return err
		}
	}
	magic := make([]byte, 2)
	_, _ = f.data.ReadAt(magic, 0) // A shorter file is not gzipped, and any other failure recurs below.
	f.isGzipped = bytes.Equal(magic, []byte{0x1f, 0x8b})

	content, err := f.openContent()
	if err != nil {
		return err
	}
	signature, _ := content.Peek(5)
	isParquet, isArchive := string(signature) == "PAR1\x15", bytes.HasPrefix(signature, []byte("PK\x03\x04"))
	if f.isGzipped && (isParquet || isArchive) { // Both are read from the end.
		if err := f.spool(content); err != nil {
			return err
		}
	}
	switch {
	case isArchive:
		return f.openWorkbook()
	case string(signature) == "\xd0\xcf\x11\xe0\xa1":
		return errUnsupportedArchive
	case f.options.Sheet != "":
		return fmt.Errorf("--sheet is %q, but the file is not an .xlsx workbook", f.options.Sheet)
	case isParquet:
		return f.openParquet()
	}

	text, err := f.openText(io.Discard)
	if err != nil {
		return err
	}
	if err := text.fill(); err != nil {
		return err
	}
	switch start := strings.TrimSpace(text.unread); {
	case start == "":
		return ErrEmpty
	case strings.Contains(start[:min(len(start), 2)], "\x00"):
		return errors.New("line 1 is not UTF-8 text: name its encoding, as in --encoding utf-16le")
	case jsonArrayPattern.MatchString(start):
		return errors.New("this is one JSON array: save it as JSON Lines, one object a line, as `jq -c '.[]'` does")
	case isJSONLines(start):
		f.format, f.HasHeader = &jsonLinesFormat{file: f, lineEnd: detectLineEnd(start)}, true
	default:
		if err := f.openDelimited(text); err != nil {
			return err
		}
	}
	return f.readHead()
}

// spool replaces the file with a temporary copy of r. The copy is unlinked at once, so a crash leaves no file.
func (f *File) spool(r io.Reader) error {
	return f.spoolWith(func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// spoolWith is spool for the content that write produces.
func (f *File) spoolWith(write func(io.Writer) error) error {
	copied, err := os.CreateTemp("", "muster-")
	if err != nil {
		return err
	}
	err = errors.Join(os.Remove(copied.Name()), write(copied), f.data.Close())
	size, seekErr := copied.Seek(0, io.SeekCurrent)
	f.data, f.size, f.isGzipped = copied, size, false
	return errors.Join(err, seekErr)
}

// openContent returns the file's bytes from the start, unzipped.
func (f *File) openContent() (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(&progressReader{file: f}, chunkBytes)
	if !f.isGzipped {
		return raw, nil
	}
	unzipped, err := gzip.NewReader(raw)
	if err != nil {
		return nil, fmt.Errorf("the gzipped file is damaged: %w", err)
	}
	return bufio.NewReader(unzipped), nil
}

// openText returns the file's text from the start, and copies it to digest as it is read.
func (f *File) openText(digest io.Writer) (*textWindow, error) {
	content, err := f.openContent()
	if err != nil {
		return nil, err
	}
	decoded := transform.NewReader(content, unicode.BOMOverride(f.encoding.NewDecoder()))
	return &textWindow{source: decoded, digest: digest, line: 1}, nil
}

// A progressReader reads a file and calls Options.Progress.
type progressReader struct {
	file   *File
	offset int64
}

func (m *progressReader) Read(p []byte) (int, error) {
	n, err := m.file.data.ReadAt(p, m.offset)
	m.offset += int64(n)
	m.file.reportProgress(m.offset)
	return n, err
}

func (f *File) reportProgress(done int64) {
	if f.options.Progress != nil {
		f.options.Progress(done, f.size)
	}
}

// IsParquet reports whether the file is in Parquet format.
func (f *File) IsParquet() bool {
	_, ok := f.format.(*parquetFormat)
	return ok
}

// declaresPoint reports whether the format itself says that a column's numbers have a decimal point.
func (f *File) declaresPoint(column int) bool {
	j, isJSON := f.format.(*jsonLinesFormat)
	return f.IsParquet() || isJSON && j.hasFractions[column] || f.sheet != nil && f.sheet.hasFractions[column]
}

// formatLocation returns "line N" or "row N", for a message.
func (f *File) formatLocation(line int) string {
	if f.IsParquet() || f.sheet != nil {
		return fmt.Sprintf("row %d", line)
	}
	return fmt.Sprintf("line %d", line)
}

// HasTextMarkers reports whether the format is one that spreadsheets write, whose cells [CleanCell] applies to.
func (f *File) HasTextMarkers() bool {
	_, ok := f.format.(*delimitedFormat)
	return ok
}

// addName names the next column, after its position if it has no name and with a number if the name is taken.
func (f *File) addName(name string) error {
	if len(f.Names) == MaxColumns {
		return errTooManyColumns
	}
	name = cmp.Or(strings.Join(strings.Fields(name), " "), formatDefaultName(len(f.Names)))
	f.Names = append(f.Names, MakeUniqueName(f.Names, name))
	return nil
}

// Notes describes the choices that [Open] made, such as which of several sheets it read.
func (f *File) Notes() []string { return f.notes }
