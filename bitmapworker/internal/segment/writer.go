package segment

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
)

const (
	minRowGroupRows = 1 << 14
	// maxRowGroupRows is bounded by the bits that sortRows has for a row's index.
	maxRowGroupRows = 1 << rowIndexBits
	// rowOverheadBytes is what a buffered row takes besides its values: its client, two sort keys and its encoded value.
	rowOverheadBytes = 4 + 8 + 8 + 8
	// textOverheadBytes is what a distinct text takes besides its bytes.
	textOverheadBytes = 64
)

// Writer builds a segment from rows in any order. It writes a row group whenever its buffer is full, so its
// memory does not depend on the number of rows. It is not safe for concurrent use.
type Writer struct {
	// Rows takes the source's rows. Keys takes the sorting keys of a ReplacingMergeTree, before the first of Rows or after the last.
	Rows, Keys *RowBuffer

	store    *Store
	metadata Metadata
	options  WriterOptions
	file     *os.File
	size     int64
	// err is the first failure. Later rows are dropped, and Commit returns it.
	err error
}

// WriterOptions bound the resources of a [Writer].
type WriterOptions struct {
	// BufferBytes bounds the buffered rows, and TextBytes the distinct values of all text columns.
	BufferBytes, TextBytes int64
	// MayEvict lets the store delete idle segments if the disk budget is full.
	MayEvict bool
}

// EstimateMemory returns the most bytes that a [Writer] with these options allocates for a segment.
func (o WriterOptions) EstimateMemory(metadata *Metadata) int64 {
	rowCount := metadata.CountPartRows()
	bytes := min(o.BufferBytes, rowCount*getRowBytes(max(len(metadata.Columns), len(KeyColumns))))
	if slices.ContainsFunc(metadata.Columns, func(c ColumnSpec) bool { return c.Encoding == Text }) {
		bytes += min(o.TextBytes, rowCount*2*textOverheadBytes)
	}
	return bytes
}

func getRowBytes(columnCount int) int64 { return int64(rowOverheadBytes + 8*columnCount) }

// RowBuffer collects rows for a [Writer]. It implements dictionary.Consumer.
type RowBuffer struct {
	writer   *Writer
	columns  []ColumnSpec
	isSorted bool

	clients []uint32
	values  [][]int64
	// texts is parallel to columns, with nil for those that are not text.
	texts     []*textEncoder
	textBytes int64
	// unsupported is parallel to columns, and holds the reason for which a column was dropped.
	unsupported []string
	rowGroups   []*RowGroup
	scratch     sortScratch
}

// textEncoder numbers the values of a text column in the order of their arrival.
type textEncoder struct {
	codes  map[string]int64
	values []string
	bytes  int64
}

func (w *Writer) newRowBuffer(columns []ColumnSpec, isSorted bool) *RowBuffer {
	b := &RowBuffer{
		writer: w, columns: columns, isSorted: isSorted,
		values: make([][]int64, len(columns)), texts: make([]*textEncoder, len(columns)), unsupported: make([]string, len(columns)),
	}
	for i, column := range columns {
		if column.Encoding == Text {
			b.texts[i] = &textEncoder{codes: map[string]int64{}}
		}
	}
	return b
}

// EncodeText returns the value to pass to [RowBuffer.Add] for a text in the column at index. If the distinct texts
// exceed [WriterOptions.TextBytes], the column that has the most is recorded as unsupported.
func (b *RowBuffer) EncodeText(index int, text []byte) int64 {
	encoder := b.texts[index]
	if encoder == nil {
		return Null
	}
	if code, ok := encoder.codes[string(text)]; ok {
		return code
	}
	code, value, bytes := int64(len(encoder.values)), string(text), int64(len(text)+textOverheadBytes)
	encoder.codes[value], encoder.values = code, append(encoder.values, value)
	encoder.bytes, b.textBytes = encoder.bytes+bytes, b.textBytes+bytes
	if b.textBytes > b.writer.options.TextBytes {
		largest := index
		for i, other := range b.texts {
			if other != nil && other.bytes > b.texts[largest].bytes {
				largest = i
			}
		}
		b.unsupported[largest] = fmt.Sprintf("it has over %d distinct values", len(b.texts[largest].values)-1)
		b.textBytes, b.texts[largest] = b.textBytes-b.texts[largest].bytes, nil
	}
	return code
}

// Reset discards the rows added so far. Row groups that were written stay in the file, unreferenced.
func (b *RowBuffer) Reset() {
	b.rowGroups = nil
	b.truncate()
}

func (b *RowBuffer) truncate() {
	b.clients = b.clients[:0]
	for i := range b.values {
		b.values[i] = b.values[i][:0]
	}
}

// Add appends rows. values has one slice for each column, parallel to clients.
func (b *RowBuffer) Add(clients []uint32, values [][]int64) {
	if cap(b.clients) == 0 {
		capacity := min(b.writer.options.BufferBytes/getRowBytes(len(b.columns)), maxRowGroupRows)
		capacity = min(max(capacity, minRowGroupRows), max(b.writer.metadata.CountPartRows(), 1))
		b.clients = make([]uint32, 0, capacity)
		for i := range b.values {
			b.values[i] = make([]int64, 0, capacity)
		}
	}
	for start := 0; start < len(clients) && b.writer.err == nil; {
		end := min(len(clients), start+cap(b.clients)-len(b.clients))
		b.clients = append(b.clients, clients[start:end]...)
		for i := range b.values {
			b.values[i] = append(b.values[i], values[i][start:end]...)
		}
		if start = end; len(b.clients) == cap(b.clients) {
			b.writeRowGroup()
		}
	}
}

// Flush writes the buffered rows and frees the buffer.
func (b *RowBuffer) Flush() {
	b.writeRowGroup()
	b.clients, b.scratch = nil, sortScratch{}
	clear(b.values)
}

// Err returns the first failure to write. A caller that is still reading rows may stop early.
func (w *Writer) Err() error { return w.err }

// writeExtent appends an array to the file.
func (w *Writer) writeExtent[T Stored](values []T) *extent {
	data := castSlice[byte](values)
	offset := (w.size + extentAlignment - 1) &^ (extentAlignment - 1)
	w.writeAt(data, offset)
	return &extent{Offset: offset, Length: int64(len(data)), Checksum: crc32.Checksum(data, castagnoli)}
}

func (w *Writer) writeAt(data []byte, offset int64) {
	end := offset + int64(len(data))
	if w.err != nil {
		return
	}
	if w.err = w.store.allocate(end-w.size, w.options.MayEvict); w.err == nil {
		w.size = end
		_, w.err = w.file.WriteAt(data, offset)
	}
}

// finish completes the file and maps it.
func (w *Writer) finish() (*Segment, error) {
	w.Rows.Flush()
	w.Keys.Flush()
	f := &footer{Metadata: w.metadata, RowGroups: w.Rows.rowGroups, Keys: w.Keys.rowGroups}
	f.Metadata.Unsupported = slices.Clone(f.Metadata.Unsupported)
	for i, reason := range w.Rows.unsupported {
		if reason != "" {
			f.Metadata.Unsupported = append(f.Metadata.Unsupported, UnsupportedColumn{w.metadata.Columns[i], reason})
		}
	}
	if reason := cmp.Or(w.Keys.unsupported...); reason != "" {
		f.Metadata.Unsupported = append(f.Metadata.Unsupported, UnsupportedColumn{PositionColumn, "its version column is too wide: " + reason})
	}
	encoded, err := encodeFooter(f)
	if err != nil {
		return nil, err
	}
	if w.writeAt(encoded, w.size); w.err != nil {
		return nil, w.err
	}
	return openSegment(w.file.Name())
}

// Commit completes the segment and adds it to the store. The file is not synced: its checksums detect a lost write.
func (w *Writer) Commit() error {
	segment, err := w.finish()
	if err != nil {
		return err
	}
	err = w.file.Close()
	w.file = nil
	w.store.add(segment)
	return err
}

// ComputeDigest completes the segment and returns its [Segment.ComputeDigest], without adding it to the store.
func (w *Writer) ComputeDigest(columns []ColumnSpec) (uint64, error) {
	segment, err := w.finish()
	if err != nil {
		return 0, err
	}
	defer segment.unmap()
	return segment.ComputeDigest(columns)
}

// Close deletes the file unless it was committed.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	w.store.free(w.size)
	return errors.Join(w.file.Close(), os.Remove(w.file.Name()))
}
