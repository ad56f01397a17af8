package events

import (
	"golang.org/x/text/unicode/norm"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// A rowBatch holds the valid events of a request in ClickHouse's Native format, and the rejections.
type rowBatch struct {
	layout  *layout
	keys    []eventKey
	columns []columnBuffer // by column
	// The properties column: the number of entries in each row, and their keys and values.
	propertyCounts               []int32
	propertyKeys, propertyValues columnBuffer
	rejected                     []Rejection
}

// A columnBuffer holds the encoded values of a column. Row i is Values[rowOffsets[i]:rowOffsets[i+1]].
type columnBuffer struct {
	tabular.Vector
	rowOffsets []int32
}

func newColumnBuffer(rows, bytes int) columnBuffer {
	return columnBuffer{tabular.Vector{Nulls: make([]byte, 0, rows), Values: make([]byte, 0, bytes)}, make([]int32, 1, rows+1)}
}

func (c *columnBuffer) endRow() { c.rowOffsets = append(c.rowOffsets, int32(len(c.Values))) }

func (c *columnBuffer) getRowBytes(from, to int) []byte {
	return c.Values[c.rowOffsets[from]:c.rowOffsets[to]]
}

func (c *columnBuffer) size() int { return cap(c.Nulls) + cap(c.Values) + 4*cap(c.rowOffsets) }

func newRowBatch(l *layout, events []event) *rowBatch {
	// The initial capacity is capped, since it is allocated before the memory limit is checked.
	n := min(len(events), 1<<18/len(l.columns))
	r := &rowBatch{layout: l, keys: make([]eventKey, 0, n), propertyCounts: make([]int32, 0, n), propertyKeys: newColumnBuffer(n, 16*n), propertyValues: newColumnBuffer(n, 16*n)}
	for range l.columns {
		r.columns = append(r.columns, newColumnBuffer(n, 8*n))
	}
	return r
}

// commitRow ends the row whose values have been appended.
func (r *rowBatch) commitRow(k eventKey, pairs []string) {
	for i := range r.columns {
		r.columns[i].endRow()
	}
	for i, text := range pairs {
		buffer := &r.propertyKeys
		if i%2 == 1 {
			buffer = &r.propertyValues
		}
		buffer.Values = tabular.AppendText(buffer.Values, norm.NFC.String(text))
	}
	r.propertyKeys.endRow()
	r.propertyValues.endRow()
	r.keys, r.propertyCounts = append(r.keys, k), append(r.propertyCounts, int32(len(pairs)/2))
}

// rollBackRow discards the values that were appended since the last commitRow.
func (r *rowBatch) rollBackRow() {
	for i := range r.columns {
		c := &r.columns[i]
		c.Nulls, c.Values = c.Nulls[:len(r.keys)], c.Values[:c.rowOffsets[len(r.keys)]]
	}
}

// The bytes that an event costs in addition to its text and values, including during deduplication.
const (
	rowOverhead       = 160
	rejectionOverhead = 400
)

func (r *rowBatch) size() int64 {
	size := r.propertyKeys.size() + r.propertyValues.size() + len(r.keys)*rowOverhead + len(r.rejected)*rejectionOverhead
	for i := range r.columns {
		size += r.columns[i].size()
	}
	return int64(size)
}
