package tabular

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"
)

// parquetBatchCells is the number of cells in a batch, enough to amortize one goroutine per column.
const parquetBatchCells = 64 << 10

// parquetFormat converts a Parquet file's values to text, so that type inference is the same for every format. A struct
// field becomes a column named by its path, and a list or a map becomes JSON.
type parquetFormat struct {
	file    *File
	content *parquet.File
	leaves  []leaf
}

func (f *File) openParquet() error {
	content, err := parquet.OpenFile(f.data, f.size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return fmt.Errorf("the Parquet file is damaged: %w", err)
	}
	p := &parquetFormat{file: f, content: content}
	var previous parquet.LeafColumn
	for chunkIndex, path := range content.Schema().Columns() {
		column, _ := content.Schema().Lookup(path...)
		column.Path = path // Lookup returns only its last element.
		l := newLeaf(column.Node.Type())
		l.chunkIndex, l.isRepeated = chunkIndex, column.MaxRepetitionLevel > 0
		l.isText = l.isText || l.isRepeated
		if isMapEntry(previous, column) { // The map takes the place of the column of its keys.
			last := len(p.leaves) - 1
			p.leaves[last].mapValue, f.Names, path = &l, f.Names[:last], path[:len(path)-2]
		} else {
			p.leaves = append(p.leaves, l)
		}
		if err := f.addName(strings.Replace(strings.Join(path, "."), ".list.element", "", 1)); err != nil {
			return err
		}
		previous = column
	}
	f.format, f.HasHeader = p, true
	return f.readHead()
}

// declaresText reports whether the file itself says that a column is text.
func (f *File) declaresText(column int) bool {
	p, ok := f.format.(*parquetFormat)
	return ok && p.leaves[column].isText
}

func (p *parquetFormat) read(out *batcher, digest io.Writer) error {
	if digest != io.Discard {
		if _, err := io.Copy(digest, io.NewSectionReader(p.file.data, 0, p.file.size)); err != nil {
			return err
		}
	}
	done := 0
	for _, group := range p.content.RowGroups() {
		if err := p.readGroup(out, group, done); err != nil {
			return err
		}
		done += int(group.NumRows())
	}
	return nil
}

// readGroup reads a row group, decoding the columns of each batch in parallel.
func (p *parquetFormat) readGroup(out *batcher, group parquet.RowGroup, done int) error {
	var readers []*leafReader
	chunks := group.ColumnChunks()
	for c := range p.leaves {
		reader := newLeafReader(&p.leaves[c], chunks)
		defer reader.close()
		readers = append(readers, reader)
	}
	for end := done + int(group.NumRows()); done < end; {
		if err := out.startBatch(); err != nil {
			return err
		}
		batch, rows := out.batch, min(end-done, max(parquetBatchCells/len(readers), headRows))
		if batch.Columns == nil {
			batch.Columns, batch.rawColumns = make([][]string, len(readers)), make([]rawColumn, len(readers))
		}
		var columnReads errgroup.Group
		for c, reader := range readers {
			columnReads.Go(func() (err error) {
				defer func() { // The decoders can panic on a corrupt file.
					if cause := recover(); cause != nil {
						err = fmt.Errorf("%v", cause)
					}
				}()
				if reader.readsRaw {
					return reader.readRaw(&batch.rawColumns[c], rows)
				}
				batch.Columns[c], err = reader.read(batch.Columns[c], rows)
				return err
			})
		}
		if err := columnReads.Wait(); err != nil {
			return fmt.Errorf("the Parquet file is damaged after row %d: %w", done, err)
		}
		for range rows {
			done++
			batch.Lines = append(batch.Lines, done)
		}
		p.file.reportProgress(int64(float64(p.file.size) * float64(done) / float64(p.content.NumRows())))
	}
	return nil
}

type leafReader struct {
	*leaf
	values         parquet.ColumnChunkValueReader
	valueReader    *leafReader // of mapValue
	buffer, unread []parquet.Value
	textBuffer     []byte
	cellEnds       []int
}

func newLeafReader(l *leaf, chunks []parquet.ColumnChunk) *leafReader {
	r := &leafReader{leaf: l, values: parquet.NewColumnChunkValueReader(chunks[l.chunkIndex]), buffer: make([]parquet.Value, 512)}
	if l.mapValue != nil {
		r.valueReader = newLeafReader(l.mapValue, chunks)
	}
	return r
}

// close releases the reader's buffers, which cannot fail.
func (r *leafReader) close() {
	_ = r.values.Close()
	if r.valueReader != nil {
		r.valueReader.close()
	}
}

// read appends the cells of the next rows.
func (r *leafReader) read(cells []string, rows int) (_ []string, err error) {
	buffer, ends := r.textBuffer[:0], r.cellEnds[:0]
	appendRepeated := r.appendList
	if r.valueReader != nil {
		appendRepeated = r.appendMap
	}
	for len(ends) < rows {
		if err := r.fill(); err != nil {
			return nil, err
		}
		if r.isRepeated {
			if buffer, err = appendRepeated(buffer); err != nil {
				return nil, err
			}
			ends = append(ends, len(buffer))
			continue
		}
		n := min(len(r.unread), rows-len(ends))
		for _, value := range r.unread[:n] {
			if !value.IsNull() {
				buffer = r.appendText(buffer, value)
			}
			ends = append(ends, len(buffer))
		}
		r.unread = r.unread[n:]
	}
	text, start := string(buffer), 0
	for _, end := range ends {
		cells, start = append(cells, text[start:end]), end
	}
	r.textBuffer, r.cellEnds = buffer, ends
	return cells, nil
}

func (r *leafReader) readRaw(c *rawColumn, rows int) error {
	*c = rawColumn{leaf: r.leaf, values: c.values[:0], nulls: c.nulls[:0]}
	for len(c.values) < rows {
		if err := r.fill(); err != nil {
			return err
		}
		n := min(len(r.unread), rows-len(c.values))
		c.add(r.unread[:n])
		r.unread = r.unread[n:]
	}
	return nil
}

// fill leaves at least one value unread, or returns why it cannot.
func (r *leafReader) fill() error {
	if len(r.unread) > 0 {
		return nil
	}
	n, err := r.values.ReadValues(r.buffer)
	if r.unread = r.buffer[:n]; n == 0 || !errors.Is(err, io.EOF) && err != nil {
		return cmp.Or(err, io.ErrNoProgress)
	}
	return nil
}

// readRow passes visit each value of one row of a repeated leaf.
func (r *leafReader) readRow(visit func(parquet.Value)) error {
	if err := r.fill(); err != nil {
		return err
	}
	for {
		visit(r.unread[0])
		r.unread = r.unread[1:]
		if err := r.fill(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || r.unread[0].RepetitionLevel() == 0 {
			return err
		}
	}
}

// appendList appends the values of one row as a JSON array.
func (r *leafReader) appendList(text []byte) ([]byte, error) {
	var items []string
	err := r.readRow(func(value parquet.Value) {
		if !value.IsNull() {
			items = append(items, r.formatValue(value))
		}
	})
	if err != nil || items == nil {
		return text, err
	}
	list, err := json.Marshal(items)
	return append(text, list...), err
}
