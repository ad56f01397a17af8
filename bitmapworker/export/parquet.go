package export

import (
	"fmt"
	"io"
	"strconv"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/snappy"

	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// column is a column of a file. The zero type is text.
type column struct {
	name string
	typ  plan.Type
}

// getParquetNode returns the column's Parquet type. A type with no exact equivalent is written as a string.
func (c column) getParquetNode() parquet.Node {
	switch t := c.typ; {
	case t.Kind == plan.Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case t.Kind == plan.Integer && t.Bits <= 64 && t.Name != "UInt64":
		return parquet.Int(64)
	case t.Name == "UInt64":
		return parquet.Uint(64)
	case t.Kind == plan.Decimal && t.Digits <= 9:
		return parquet.Decimal(t.Scale, t.Digits, parquet.Int32Type)
	case t.Kind == plan.Decimal && t.Digits <= 18:
		return parquet.Decimal(t.Scale, t.Digits, parquet.Int64Type)
	case t.Kind == plan.Float:
		return parquet.Leaf(parquet.DoubleType)
	case t.Kind == plan.Date:
		return parquet.Date()
	case t.Kind == plan.Time && t.Scale <= 6:
		return parquet.Timestamp(parquet.Microsecond)
	case t.Kind == plan.Time:
		return parquet.Timestamp(parquet.Nanosecond)
	}
	return parquet.String()
}

// isScaled reports whether Parquet holds the column as an integer, in the units of its scale.
func (c column) isScaled() bool {
	kind := c.getParquetNode().Type().Kind()
	return kind != parquet.ByteArray && kind != parquet.Double
}

// orderedGroup is a group that keeps its fields in order. parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group

	fields []parquet.Field
}

func (o orderedGroup) Fields() []parquet.Field { return o.fields }

// fastSnappy is the Snappy codec at its default level. The library's codec uses a higher level and takes twice as
// long.
type fastSnappy struct{ snappy.Codec }

func (*fastSnappy) Encode(dst, page []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], page), nil
}

type parquetWriter struct {
	out     *parquet.GenericWriter[any]
	columns []column
	kinds   []parquet.Kind
	row     parquet.Row
	values  []parquet.Value
	// bufferedBytes is the approximate size of the row group in memory.
	bufferedBytes int
}

func newParquetWriter(out io.Writer, columns []column) *parquetWriter {
	w, root := &parquetWriter{columns: columns}, orderedGroup{Group: parquet.Group{}}
	for _, c := range columns {
		node := c.getParquetNode()
		if len(columns) > 1 { // a single column holds ids, which are never null
			node = parquet.Optional(node)
		}
		root.Group[c.name], root.fields = node, append(root.fields, parquet.Group{c.name: node}.Fields()...)
		w.kinds = append(w.kinds, node.Type().Kind())
	}
	// Every Parquet reader supports these options.
	w.out = parquet.NewGenericWriter[any](out, parquet.NewSchema("export", root), parquet.Compression(&fastSnappy{}),
		parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain), parquet.SkipPageBounds(listfile.Header), parquet.SkipPageStatistics(listfile.Header))
	return w
}

func (w *parquetWriter) writeIDs(page *dictionary.Page) error {
	const batch = 1024
	remaining := page.Count
	for id := range page.All() {
		w.values = append(w.values, parquet.ByteArrayValue(id))
		if remaining--; len(w.values) == batch || remaining == 0 {
			if _, err := w.out.ColumnWriters()[0].WriteRowValues(w.values); err != nil {
				return err
			}
			w.values = w.values[:0]
		}
	}
	return w.addBufferedBytes(len(page.Lines))
}

func (w *parquetWriter) writeRow(cells [][]byte) error {
	w.row = w.row[:0]
	size := 0
	for i, cell := range cells {
		value, definitionLevel := parquet.NullValue(), 0
		if cell != nil {
			var err error
			if value, err = w.parseCell(i, cell); err != nil {
				return fmt.Errorf("column %q: %w", w.columns[i].name, err)
			}
			definitionLevel = 1
		}
		w.row, size = append(w.row, value.Level(0, definitionLevel, i)), size+len(cell)+1
	}
	if _, err := w.out.WriteRows([]parquet.Row{w.row}); err != nil {
		return err
	}
	return w.addBufferedBytes(size)
}

func (w *parquetWriter) parseCell(i int, cell []byte) (parquet.Value, error) {
	switch typ, kind := w.columns[i].typ, w.kinds[i]; {
	case kind == parquet.ByteArray:
		return parquet.ByteArrayValue(cell), nil
	case kind == parquet.Boolean:
		return parquet.BooleanValue(cell[0] != '0'), nil
	case kind == parquet.Double:
		value, err := strconv.ParseFloat(string(cell), 64)
		return parquet.DoubleValue(value), err
	case typ.Name == "UInt64":
		value, err := strconv.ParseUint(string(cell), 10, 64)
		return parquet.Int64Value(int64(value)), err
	default:
		value, err := strconv.ParseInt(string(cell), 10, 64)
		if kind == parquet.Int32 {
			return parquet.Int32Value(int32(value)), err
		}
		for scale := typ.Scale; typ.Kind == plan.Time && scale != 6 && scale != 9; scale++ {
			value *= 10
		}
		return parquet.Int64Value(value), err
	}
}

// addBufferedBytes adds to bufferedBytes, and flushes the row group at 32 MiB.
func (w *parquetWriter) addBufferedBytes(bytes int) error {
	const rowGroupBytes = 32 << 20
	if w.bufferedBytes += bytes; w.bufferedBytes < rowGroupBytes {
		return nil
	}
	w.bufferedBytes = 0
	return w.out.Flush()
}

func (w *parquetWriter) close() error { return w.out.Close() }
