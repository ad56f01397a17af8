package export

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// ErrMalformed is returned for a file that is not an export of ids.
var ErrMalformed = errors.New("the file is not an export of client ids")

// ReadIDs calls yield with each id in a file that this package wrote. Unlike package listfile, it detects no encoding,
// separator or header.
func ReadIDs(file *os.File, format Format, yield func(id []byte) error) error {
	switch format {
	case CSV:
		return readLines(file, yield)
	case Gzip:
		decompressor, err := gzip.NewReader(file)
		if err != nil {
			return newMalformedError(err)
		}
		return readLines(decompressor, yield)
	case Parquet:
		return readParquet(file, yield)
	}
	return newMalformedError(fmt.Errorf("unknown format %q", format))
}

func newMalformedError(cause error) error { return fmt.Errorf("%w: %w", ErrMalformed, cause) }

// readLines does not use encoding/csv, which would change a \r\n inside an id.
func readLines(in io.Reader, yield func(id []byte) error) error {
	const maxIDBytes, quote = 16 << 20, `"`
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 1<<16), maxIDBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		quoted := false
		for i, b := range data {
			if quoted = quoted != (b == '"'); b == '\n' && !quoted {
				return i + 1, data[:i], nil
			}
		}
		if atEOF && len(data) > 0 {
			return 0, nil, io.ErrUnexpectedEOF
		}
		return 0, nil, nil
	})
	if !lines.Scan() || lines.Text() != listfile.Header {
		return newMalformedError(errors.New("its first line is not " + listfile.Header))
	}
	for lines.Scan() {
		id := lines.Bytes()
		if inner, isQuoted := bytes.CutPrefix(id, []byte(quote)); isQuoted {
			id = bytes.ReplaceAll(bytes.TrimSuffix(inner, []byte(quote)), []byte(quote+quote), []byte(quote))
		}
		if bytes.HasPrefix(id, []byte("'")) {
			id = []byte(tabular.CleanCell(string(id)))
		}
		if err := yield(id); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return newMalformedError(err)
	}
	return nil
}

func readParquet(file *os.File, yield func(id []byte) error) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	opened, err := parquet.OpenFile(file, info.Size())
	if err != nil {
		return newMalformedError(err)
	}
	if fields := opened.Schema().Fields(); len(fields) != 1 || fields[0].Name() != listfile.Header {
		return newMalformedError(errors.New("its one column is not " + listfile.Header))
	}
	reader, rows := parquet.NewReader(opened), make([]parquet.Row, 1024)
	defer reader.Close()
	for {
		count, readErr := reader.ReadRows(rows)
		for _, row := range rows[:count] {
			if err := yield(row[0].Bytes()); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return newMalformedError(readErr)
		}
	}
}
