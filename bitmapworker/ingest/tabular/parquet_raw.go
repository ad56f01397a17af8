package tabular

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/parquet-go/parquet-go"
)

// Parquet stores integers, decimals and timestamps as scaled int64 values ("raw" values here), as ClickHouse does.
// Formatting and reparsing each would double the time of a load. Inference therefore formats only the raw values that
// could change the column's type, and encoding rescales raw values directly where it can.

// A rawColumn holds the raw values of one column of a batch, instead of its text cells.
type rawColumn struct {
	leaf   *leaf
	values []int64
	nulls  []byte
}

func (c *rawColumn) add(values []parquet.Value) {
	for i := range values {
		var count int64
		if !values[i].IsNull() {
			count = decodeInt64(&values[i])
		}
		c.values, c.nulls = append(c.values, count), append(c.nulls, boolToByte(values[i].IsNull()))
	}
}

func decodeInt64(v *parquet.Value) (count int64) {
	switch v.Kind() {
	case parquet.Int64:
		return v.Int64()
	case parquet.Int32:
		return int64(v.Int32())
	}
	for i, b := range v.ByteArray() { // Big-endian two's complement.
		if count = count<<8 | int64(b); i == 0 {
			count = int64(int8(b))
		}
	}
	return count
}

// selectRawColumns sets which eligible Parquet columns subsequent reads return as raw values.
func (f *File) selectRawColumns(isSelected func(column int, l *leaf) bool) {
	if p, ok := f.format.(*parquetFormat); ok {
		for c := range p.leaves {
			l := &p.leaves[c]
			l.readsRaw = l.rawKind != Empty && !l.isRepeated && isSelected(c, l)
		}
	}
}

// canInferFromRaw is false if role r interprets numbers by their text.
func (l *leaf) canInferFromRaw(r role) bool {
	return r == anyRole || r == clientRole && l.rawKind == Integer || r == timeRole && l.rawKind == Time
}

func (l *leaf) canEncodeFromRaw(t Type, zone *time.Location) bool {
	if l.rawKind == Time {
		return t.Kind == Time && (l.isAdjustedToUTC || zone == time.UTC)
	}
	return t.Kind == Integer || t.Kind == Decimal && !t.Wide
}

// A rawValueFilter skips the raw values that cannot change a column's profile.
type rawValueFilter struct {
	minimum, maximum int64
	hasRange         bool
	seenTimeKeys     map[int64]bool // by day and by the digits in the fraction of a second
}

// addRawValues profiles the new extremes among numbers, and the new days and precisions among times.
func (p *columnProfile) addRawValues(c *rawColumn, lines []int) {
	l := c.leaf
	s, perSecond, last := &p.rawFilter, int64(powersOfTen[l.scale]), int64(math.MinInt64)
	p.numbers[point].floatErrors.hasExactFraction = true
	if s.seenTimeKeys == nil {
		s.seenTimeKeys = map[int64]bool{}
	}
	for i, count := range c.values {
		if c.nulls[i] != 0 {
			p.hasNulls = true
			continue
		}
		if l.rawKind == Time {
			key := floorDivide(count, perSecond*86400) * 4
			for unit := perSecond; count%unit != 0; unit /= 1000 {
				key++
			}
			if key == last || s.seenTimeKeys[key] {
				last = key
				continue
			}
			if p.isText { // This bounds seenTimeKeys by the number of days from firstYear to lastYear.
				continue
			}
			s.seenTimeKeys[key] = true
		} else if s.hasRange && count >= s.minimum && count <= s.maximum {
			continue
		} else if s.hasRange {
			s.minimum, s.maximum = min(s.minimum, count), max(s.maximum, count)
		} else {
			s.minimum, s.maximum, s.hasRange = count, count, true
		}
		p.add([]string{string(l.appendText(nil, parquet.Int64Value(count)))}, lines[i:])
	}
}

func floorDivide(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

func (c *rawColumn) encode(to *Vector, t Type) {
	scale := c.leaf.scale
	up, down, width := int64(powersOfTen[max(t.Scale-scale, 0)]), int64(powersOfTen[max(scale-t.Scale, 0)]), t.byteWidth()
	values := to.Values
	for _, count := range c.values {
		if down > 1 {
			count = floorDivide(count, down)
		}
		values = binary.LittleEndian.AppendUint64(values, uint64(count*up))[:len(values)+width]
	}
	if to.Values = values; t.Nullable {
		to.Nulls = append(to.Nulls, c.nulls...)
	}
}
