package dictionary

import (
	"math"
	"strconv"

	"github.com/ClickHouse/ch-go/proto"
)

// idColumn is a block of ids, in the type in which ClickHouse sends them.
type idColumn struct {
	typ      string
	signed   proto.ColInt64
	unsigned proto.ColUInt64
	texts    proto.ColStr
}

func (c *idColumn) data() proto.Column {
	switch c.typ {
	case "Int64":
		return &c.signed
	case "UInt64":
		return &c.unsigned
	}
	return &c.texts
}

func (c *idColumn) rows() int { return len(c.signed) + len(c.unsigned) + len(c.texts.Pos) }

// getText returns one id as text. It formats an integer by appending to buffer.
func (c *idColumn) getText(row int, buffer []byte) []byte {
	switch c.typ {
	case "Int64":
		return strconv.AppendInt(buffer, c.signed[row], 10)
	case "UInt64":
		return strconv.AppendUint(buffer, c.unsigned[row], 10)
	}
	return c.texts.RowBytes(row)
}

// textColumn is a block of a Nullable(String) value.
type textColumn struct {
	nullable proto.ColNullable[string]
	texts    proto.ColStr
}

func newTextColumn() *textColumn {
	c := new(textColumn)
	c.nullable.Values = &c.texts
	return c
}

// encode appends the number of each row's text to codes.
func (c *textColumn) encode(codes []int64, encodeText TextEncoder) []int64 {
	for row, isNull := range c.nullable.Nulls {
		if isNull != 0 {
			codes = append(codes, math.MinInt64)
		} else {
			codes = append(codes, encodeText(c.texts.RowBytes(row)))
		}
	}
	return codes
}
