package tabular

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"time"

	"golang.org/x/text/unicode/norm"
)

// A block is emitted when it reaches either limit.
const (
	maxBlockRows  = 64 << 10
	maxBlockBytes = 8 << 20
)

// ErrChanged is returned if the file's content differs between the two passes.
var ErrChanged = errors.New("the file changed while it was being read")

var powersOfTen = func() (powers [uint64Digits + 1]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1] * 10
	}
	return powers
}()

// Block holds rows in ClickHouse's Native format, without LowCardinality encoding.
type Block struct {
	Rows    int
	Columns []Vector
}

// Vector is one column of a block.
type Vector struct {
	// Nulls has a byte for each row if the type is nullable.
	Nulls []byte
	// Offsets and Keys precede the Values of a map. An offset is the number of entries up to the end of a row.
	Offsets, Keys []byte
	Values        []byte
}

// Size returns the bytes in the block.
func (b *Block) Size() (size int) {
	for _, vector := range b.Columns {
		size += len(vector.Nulls) + len(vector.Offsets) + len(vector.Keys) + len(vector.Values)
	}
	return size
}

// Encode reads the file again and passes it to consume in blocks, each reused after the call. The columns are the
// table's own, in any order, with any names and with types that [Type.Widen] made of theirs. Any other column is
// filled with nulls. Times that name no offset are read in zone, unless the hints or the column's name give another.
func (s *Schema) Encode(ctx context.Context, columns []Column, zone *time.Location, consume func(*Block) error) error {
	s.file.selectRawColumns(func(position int, l *leaf) bool {
		c := slices.IndexFunc(columns, func(column Column) bool { return column.position == position+1 })
		return c >= 0 && l.canInferFromRaw(columns[c].role) && l.canEncodeFromRaw(columns[c].Type, cmp.Or(columns[c].timeZone, zone))
	})
	block, checksum := &Block{Columns: make([]Vector, len(columns))}, crc32.NewIEEE()
	_, err := s.readDataRows(ctx, checksum, func(batch *Batch) error {
		for c := range columns {
			column := &columns[c]
			if raw := batch.getRawColumn(column.position - 1); raw != nil {
				raw.encode(&block.Columns[c], column.Type)
				continue
			}
			var cells []string
			if column.position > 0 {
				cells = batch.Columns[column.position-1]
			} else {
				cells = make([]string, len(batch.Lines))
			}
			if !column.encode(&block.Columns[c], cells, cmp.Or(column.timeZone, zone)) {
				return ErrChanged
			}
		}
		block.Rows += len(batch.Lines)
		if block.Rows == 0 || block.Rows < maxBlockRows && block.Size() < maxBlockBytes && !batch.isLast {
			return nil
		}
		err := consume(block)
		block.Rows = 0
		for c, vector := range block.Columns {
			block.Columns[c] = Vector{vector.Nulls[:0], vector.Offsets[:0], vector.Keys[:0], vector.Values[:0]}
		}
		return err
	})
	if err == nil && checksum.Sum32() != s.checksum {
		return ErrChanged
	}
	return err
}

func (c *Column) encode(to *Vector, cells []string, zone *time.Location) bool {
	kind, width := c.Type.Kind, c.Type.byteWidth()
	if kind == Map {
		to.appendMaps(cells)
		return true
	}
	wholeIDs := c.role == clientRole && c.inferredKind == Integer
	values, nulls := to.Values, to.Nulls
	var n number
	var ts parsedTimestamp
	for _, cell := range cells {
		if c.cleansCells && cell != "" && mayNeedCleaning(cell) {
			cell = CleanCell(cell)
		}
		ok := cell != "" && cell != `\N`
		switch {
		case !ok:
		case kind <= Text && wholeIDs:
			if ok = n.parseID(cell); ok {
				values = AppendText(values, n.plain)
			}
		case kind <= Text:
			if c.role != clientRole { // Composed and decomposed forms must match the same rule.
				cell = norm.NFC.String(cell)
			} else if c.foldsEmails {
				cell = FoldEmail(cell)
			}
			values = AppendText(values, cell)
		case kind == Bool:
			if ok = !isPlaceholder(cell); ok {
				values = append(values, boolToByte(len(cell) == len("true")))
			}
		case kind.isNumber():
			if ok = wholeIDs && n.parseID(cell) || !wholeIDs && n.parse(cell, c.decimalSeparator); ok {
				if c.hasFloatErrors && n.scale > maxExactScale {
					n.roundFloatError()
				}
				values = c.Type.appendNumber(values, &n)
			}
		default:
			if ok = ts.parseForRole(cell, c.dateOrder, c.role, c.centuryStart); ok {
				values = c.Type.appendTimestamp(values, &ts, zone, width)
			}
		}
		if c.Type.Nullable {
			nulls = append(nulls, boolToByte(!ok))
		}
		if !ok {
			if !c.Type.Nullable {
				return false
			}
			values = append(values, make([]byte, width)...)
		}
	}
	to.Values, to.Nulls = values, nulls
	return true
}

// byteWidth returns the encoded size of a value. For text it is the size of the empty string.
func (t Type) byteWidth() int {
	switch {
	case t.Kind <= Bool:
		return 1
	case t.Kind == Date && !t.Wide:
		return 2
	case t.Kind == Date, t.Kind == Time && !t.Wide && t.Scale == 0:
		return 4
	case t.Kind == Decimal && t.Wide:
		return 16
	}
	return 8
}

func boolToByte(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// AppendText adds a String to the values of a vector.
func AppendText(values []byte, text string) []byte {
	return append(binary.AppendUvarint(values, uint64(len(text))), text...)
}

func (t *Type) appendNumber(values []byte, n *number) []byte {
	if t.Kind == Float {
		return binary.LittleEndian.AppendUint64(values, math.Float64bits(n.toDecimal().InexactFloat64()))
	}
	var high, low uint64
	if shift := uint(t.Scale - n.scale); n.integerDigits+n.scale <= uint64Digits && shift <= uint64Digits {
		high, low = bits.Mul64(n.units, powersOfTen[shift])
	} else {
		units := n.toDecimal().Abs().Shift(int32(t.Scale)).BigInt()
		high, low = new(big.Int).Rsh(units, 64).Uint64(), units.Uint64()
	}
	if n.isNegative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, _ = bits.Sub64(0, high, borrow)
	}
	if values = binary.LittleEndian.AppendUint64(values, low); t.Kind == Decimal && t.Wide {
		values = binary.LittleEndian.AppendUint64(values, high)
	}
	return values
}

func (t *Type) appendTimestamp(values []byte, ts *parsedTimestamp, zone *time.Location, width int) []byte {
	var ticks int64
	if t.Kind == Date {
		ticks = ts.toUnixSeconds(time.UTC) / 86400
	} else if ticks = ts.toUnixSeconds(zone); t.Scale > 0 {
		ticks = ticks*int64(powersOfTen[t.Scale]) + int64(ts.nanos)/int64(powersOfTen[9-t.Scale])
	}
	return binary.LittleEndian.AppendUint64(values, uint64(ticks))[:len(values)+width]
}
