package tabular

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"
)

// chunkBytes is how much text is read at a time: little enough to stay in the processor's cache.
const chunkBytes = 256 << 10

// A textWindow is a sliding window over text. Cells are substrings of it, which costs one allocation per chunk.
type textWindow struct {
	source io.Reader
	digest io.Writer
	buffer []byte

	unread      string // read and not yet consumed
	line        int    // the line number at the start of unread
	atEOF       bool   // the source has no more bytes
	isValidUTF8 bool   // unread is known to be valid UTF-8
}

// fill extends unread, which must not contain a complete row.
func (w *textWindow) fill() error {
	retainedBytes := len(w.unread)
	if retainedBytes > MaxRowBytes {
		return fmt.Errorf("line %d: the row is longer than %d MB; is a quote left open?", w.line, MaxRowBytes>>20)
	}
	readSize := max(chunkBytes, retainedBytes)
	w.buffer = slices.Grow(append(w.buffer[:0], w.unread...), readSize)
	// Not io.ReadFull, whose short read cannot be told from a truncated gzip stream.
	for len(w.buffer) < retainedBytes+readSize && !w.atEOF {
		n, err := w.source.Read(w.buffer[len(w.buffer) : retainedBytes+readSize])
		w.buffer = w.buffer[:len(w.buffer)+n]
		if w.atEOF = errors.Is(err, io.EOF); err != nil && !w.atEOF {
			return fmt.Errorf("the file is damaged or cut short after line %d: %w", w.line, err)
		}
	}
	w.unread = string(w.buffer)
	w.isValidUTF8 = utf8.ValidString(w.unread)
	_, err := w.digest.Write(w.buffer[retainedBytes:])
	return err
}

// consume moves past a row.
func (w *textWindow) consume(bytes, lines int) error {
	if !w.isValidUTF8 && !utf8.ValidString(w.unread[:bytes]) {
		return fmt.Errorf("line %d is not UTF-8 text: name its encoding, as in --encoding windows-1252", w.line)
	}
	w.unread, w.line = w.unread[bytes:], w.line+lines
	return nil
}
