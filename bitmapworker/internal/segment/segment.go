// Package segment stores the forward index: a copy of a source's rows, arranged for evaluation by client.
//
// A [Segment] is an immutable file with the rows of some ClickHouse parts. It consists of row groups. A [RowGroup]
// partitions its rows by block of client numbers, and sorts each block's rows by time. It has one array of client
// offsets and one array for each [Column], in the narrowest unsigned integers that hold the column's range.
// Any filter and any aggregate is therefore a pass over a few arrays, whose accumulators fit the CPU's cache.
//
// A [Writer] builds a segment, and a [Store] keeps the files within a disk budget and maps them into memory.
// Segments are a cache: a file that is missing, damaged or of another version is built again.
// docs/storage.md has the byte layout.
package segment

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

const (
	// Null stands for a null among the values that a [Writer] is given.
	Null = math.MinInt64
	// MaxValue bounds the magnitude of values. A column with a value of this magnitude is recorded as unsupported.
	MaxValue = 0x7ffc << 48
	// MaxEnumerated is the largest number of distinct values that a row group lists for an integer column.
	MaxEnumerated = 2048
)

// Encoding is how a column's values become integers.
type Encoding string

const (
	// Integer is a number, day or time in the units of the column's scale.
	Integer Encoding = "integer"
	// Float is the result of [EncodeFloat].
	Float Encoding = "float"
	// Text is an index into the row group's sorted [Dictionary].
	Text Encoding = "text"
	// Internal marks a column that no rule names, such as [PositionColumn].
	Internal Encoding = "internal"
)

// ColumnSpec identifies a column of a segment. It is comparable.
type ColumnSpec struct {
	Column   plan.Column `json:"column"`
	Encoding Encoding    `json:"encoding"`
}

// NewValueSpec returns the column that an aggregate, a window or a breakdown reads.
func NewValueSpec(column plan.Column) ColumnSpec {
	if column.ValueType().Kind == plan.Text {
		return ColumnSpec{Column: column, Encoding: Text}
	}
	return ColumnSpec{Column: column, Encoding: Integer}
}

// Metadata describes the content of a segment.
type Metadata struct {
	SourceID int `json:"source_id"`
	// SourceKey is the digest of everything other than the parts that the rows depend on. See [NewSourceKey].
	SourceKey string       `json:"source_key"`
	Parts     []plan.Part  `json:"parts"`
	Columns   []ColumnSpec `json:"columns"`
	// IsSorted is true if the rows of each block are sorted by Columns[0].
	IsSorted bool `json:"is_sorted,omitempty"`
	// Unsupported lists the columns that were asked for and could not be stored.
	Unsupported []UnsupportedColumn `json:"unsupported,omitempty"`
	// PurgeCount is audience.erased.purges before the rows were read.
	PurgeCount int64 `json:"purge_count"`
}

// UnsupportedColumn is a column that a segment does not hold, with the reason.
type UnsupportedColumn struct {
	ColumnSpec
	Reason string `json:"reason"`
}

// NewSourceKey returns the [Metadata.SourceKey] of a source's rows. Defined columns may depend on zone.
func NewSourceKey(source plan.Source, zone plan.Zone) string { return plan.Key(source, zone) }

// GetUnsupportedReason returns why the segment cannot hold a column, or "" if that is not known to be so.
func (m *Metadata) GetUnsupportedReason(spec ColumnSpec) string {
	if i := slices.IndexFunc(m.Unsupported, func(c UnsupportedColumn) bool { return c.ColumnSpec == spec }); i >= 0 {
		return m.Unsupported[i].Reason
	}
	return ""
}

// CountPartRows returns the number of rows in the segment's parts, including those that belong to no client.
func (m *Metadata) CountPartRows() (rowCount int64) {
	for _, part := range m.Parts {
		rowCount += part.Rows
	}
	return rowCount
}

// Segment is a mapped segment file. Its arrays are valid until the [Lease] that returned it is released.
type Segment struct {
	Metadata

	// ID is unique to this file.
	ID        string
	RowGroups []*RowGroup
	// Keys holds the sorting keys of the same parts, if they are of a ReplacingMergeTree. See [FindReplacedRows].
	Keys []*RowGroup

	data []byte
	// partRowCount is the result of CountPartRows.
	partRowCount int64
	// isDamaged is set when a checksum fails. The store then deletes the file.
	isDamaged atomic.Bool
}

// Bytes returns the size of the file.
func (s *Segment) Bytes() int64 { return int64(len(s.data)) }

// FindColumn returns the index of a column in [Metadata.Columns] and [RowGroup.Columns], or -1 if the segment does not hold it.
func (s *Segment) FindColumn(spec ColumnSpec) int {
	if s.GetUnsupportedReason(spec) != "" {
		return -1
	}
	return slices.Index(s.Columns, spec)
}

// EncodeFloat returns an integer that sorts as value does. -0 is encoded as 0, and NaN sorts after +Inf.
func EncodeFloat(value float64) int64 {
	if value != value {
		return 0x7ff8 << 48
	}
	bits := int64(math.Float64bits(value + 0))
	return bits ^ (bits>>63)&math.MaxInt64
}

// DecodeFloat is the inverse of [EncodeFloat].
func DecodeFloat(encoded int64) float64 {
	return math.Float64frombits(uint64(encoded ^ (encoded>>63)&math.MaxInt64))
}
