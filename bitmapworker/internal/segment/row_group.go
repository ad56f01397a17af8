package segment

import (
	"bytes"
	"sort"
	"unsafe"
)

// Stored is the type of the elements of a column's array.
type Stored interface {
	uint8 | uint16 | uint32 | uint64
}

// RowGroup is a run of a segment's rows that was sorted and encoded together.
//
// Its methods read the mapped file. Call [Segment.Verify] first for the columns concerned.
type RowGroup struct {
	RowCount int `json:"row_count"`
	// MaxClientRows is the largest number of rows that one client has. It bounds sums.
	MaxClientRows int64 `json:"max_client_rows"`
	// FirstBlock is the block that BlockStarts begins with.
	FirstBlock int `json:"first_block"`
	// BlockStarts holds, as uint32, the first row of each block and then RowCount.
	BlockStarts *extent `json:"block_starts"`
	// ClientOffsets holds, as uint16, the offset of each row's client within its block.
	ClientOffsets *extent `json:"client_offsets"`
	// Columns is parallel to [Metadata.Columns].
	Columns []*Column `json:"columns"`
}

// GetBlockRows returns the half-open range of the rows whose clients are in block.
func (g *RowGroup) GetBlockRows(block int) (start, end int) {
	starts := castSlice[uint32](g.BlockStarts.data)
	if block -= g.FirstBlock; block < 0 || block+1 >= len(starts) {
		return 0, 0
	}
	return int(starts[block]), int(starts[block+1])
}

// EndBlock returns the block after the last one that has a row.
func (g *RowGroup) EndBlock() int { return g.FirstBlock + len(g.BlockStarts.data)/4 - 1 }

// Offsets returns the client offset of each row.
func (g *RowGroup) Offsets() []uint16 { return castSlice[uint16](g.ClientOffsets.data) }

// Column is one column of a row group, in frame-of-reference encoding: a row's value is Base plus its stored value.
type Column struct {
	Base int64 `json:"base"`
	// MaxStored is the largest stored value.
	MaxStored uint64 `json:"max_stored"`
	// HasNulls is true if stored value 0 stands for null.
	HasNulls bool `json:"has_nulls,omitempty"`
	// Width is the size of a stored value in bytes: 1, 2, 4 or 8.
	Width  int     `json:"width"`
	Values *extent `json:"values"`

	// Enumeration holds, as sorted uint64, the distinct stored values of an integer column that has at most [MaxEnumerated].
	Enumeration *extent `json:"enumeration,omitempty"`
	// TextEnds holds, as uint32, the end of each value of a text column's dictionary within Texts.
	TextEnds *extent `json:"text_ends,omitempty"`
	Texts    *extent `json:"texts,omitempty"`
}

// GetStored returns the stored value of every row. The size of T must be the column's Width.
func (c *Column) GetStored[T Stored]() []T { return castSlice[T](c.Values.data) }

// GetStoredAt returns the stored value of one row.
func (c *Column) GetStoredAt(row int) uint64 {
	switch c.Width {
	case 1:
		return uint64(c.Values.data[row])
	case 2:
		return uint64(c.GetStored[uint16]()[row])
	case 4:
		return uint64(c.GetStored[uint32]()[row])
	}
	return c.GetStored[uint64]()[row]
}

// GetValueAt returns the value of one row, or [Null].
func (c *Column) GetValueAt(row int) int64 {
	stored := c.GetStoredAt(row)
	if stored == 0 && c.HasNulls {
		return Null
	}
	return c.Base + int64(stored)
}

// MinStored returns the smallest stored value that is not null. It exceeds MaxStored if every row is null.
func (c *Column) MinStored() uint64 {
	if c.HasNulls {
		return 1
	}
	return 0
}

// GetEnumeration returns the distinct stored values other than null, in ascending order, if the column lists them.
func (c *Column) GetEnumeration() (stored []uint64, ok bool) {
	if c.Enumeration == nil {
		return nil, false
	}
	return castSlice[uint64](c.Enumeration.data), true
}

// GetDictionary returns the values of a text column. A row's value is its index in the dictionary.
func (c *Column) GetDictionary() Dictionary {
	return Dictionary{ends: castSlice[uint32](c.TextEnds.data), texts: c.Texts.data}
}

func (c *Column) listExtents() []*extent {
	return []*extent{c.Values, c.Enumeration, c.TextEnds, c.Texts}
}

// Dictionary is the distinct values of a text column in one row group, sorted by their bytes.
type Dictionary struct {
	ends  []uint32
	texts []byte
}

// Len returns the number of values.
func (d Dictionary) Len() int { return len(d.ends) }

// Get returns the value at index. It points into the mapped file.
func (d Dictionary) Get(index int) []byte {
	if index == 0 {
		return d.texts[:d.ends[0]]
	}
	return d.texts[d.ends[index-1]:d.ends[index]]
}

// Find returns the index of text, and whether the dictionary has it.
func (d Dictionary) Find(text []byte) (index int, found bool) {
	return sort.Find(d.Len(), func(i int) int { return bytes.Compare(text, d.Get(i)) })
}

// castSlice reinterprets a slice as one of another element type, in the machine's byte order.
func castSlice[To, From Stored](from []From) []To {
	size := len(from) * int(unsafe.Sizeof(From(0))) / int(unsafe.Sizeof(To(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(from))), size)
}
