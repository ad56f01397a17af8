package events

import (
	"encoding/binary"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// A rowRange is the rows [from, to) of a rowBatch.
type rowRange struct {
	*rowBatch
	from, to int
}

func appendRow(ranges []rowRange, batch *rowBatch, row int) []rowRange {
	if last := len(ranges) - 1; last >= 0 && ranges[last].rowBatch == batch && ranges[last].to == row {
		ranges[last].to++
		return ranges
	}
	return append(ranges, rowRange{batch, row, row + 1})
}

// A block presents row ranges as the input of a query. It reports no rows unless isVisible is set.
type block struct {
	ranges    []rowRange
	isVisible bool
}

func (b *block) Rows() (rows int) {
	if b.isVisible {
		for _, r := range b.ranges {
			rows += r.to - r.from
		}
	}
	return rows
}

// buildInput returns the block's columns. The server builds the dictionaries of those that are LowCardinality.
func (b *block) buildInput(l *layout) proto.Input {
	var input proto.Input
	for i, c := range l.columns {
		sqlType := c.sqlType
		if c.LowCardinality {
			sqlType = strings.TrimSuffix(strings.TrimPrefix(sqlType, "LowCardinality("), ")")
		}
		var sections []section
		if c.Nullable {
			sections = append(sections, func(r rowRange) []byte { return r.columns[i].Nulls[r.from:r.to] })
		}
		sections = append(sections, func(r rowRange) []byte { return r.columns[i].getRowBytes(r.from, r.to) })
		input = append(input, proto.InputColumn{Name: c.name, Data: blockColumn{b, sqlType, sections}})
	}
	var totalCount uint64
	offsets := func(r rowRange) []byte {
		out := make([]byte, 0, 8*(r.to-r.from))
		for _, pairs := range r.propertyCounts[r.from:r.to] {
			totalCount += uint64(pairs)
			out = binary.LittleEndian.AppendUint64(out, totalCount)
		}
		return out
	}
	return append(input, proto.InputColumn{Name: l.propertiesName, Data: blockColumn{b, "Map(String, String)", []section{
		offsets,
		func(r rowRange) []byte { return r.propertyKeys.getRowBytes(r.from, r.to) },
		func(r rowRange) []byte { return r.propertyValues.getRowBytes(r.from, r.to) },
	}}})
}

// A column is sent in sections, such as its null map and then its values. A section returns its bytes for one rowRange.
type section func(rowRange) []byte

// blockColumn is a [proto.ColInput] that can be written once.
type blockColumn struct {
	*block
	sqlType  string
	sections []section
}

func (c blockColumn) Type() proto.ColumnType       { return proto.ColumnType(c.sqlType) }
func (c blockColumn) EncodeColumn(b *proto.Buffer) { c.write(b.PutRaw) }
func (c blockColumn) WriteColumn(w *proto.Writer)  { c.write(w.ChainWrite) }

func (c blockColumn) write(put func([]byte)) {
	for _, getBytes := range c.sections {
		for _, r := range c.ranges {
			put(getBytes(r))
		}
	}
}
