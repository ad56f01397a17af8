package exec

import (
	"math/bits"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// MaxBitValues is the most distinct values that can be counted as the bits of an accumulator. More are grouped by client.
const MaxBitValues = 64

// Value is a value of an integer or a text column.
type Value struct {
	Integer int64
	Text    string
}

// valueIDs maps the stored values of one row group's column to ids that all the row groups of an operator share.
type valueIDs struct {
	// ids is indexed by the stored value, or if stored is not nil, is parallel to that. It is nil if the values are not numbered.
	ids    []int32
	stored []uint64
}

// numberValues sets the valueIDs of scans, and returns the value of each id.
// It returns nil and sets nothing if there are more than maxCount values, or if a row group does not enumerate its own.
func numberValues(scans []*groupScan, maxCount int) []Value {
	const maxDirectlyIndexed = 1 << 16
	values, idsByValue, mappings := []Value{}, map[Value]int32{}, make([]valueIDs, len(scans))
	getID := func(value Value) int32 {
		id, ok := idsByValue[value]
		if !ok {
			id = int32(len(values))
			idsByValue[value], values = id, append(values, value)
		}
		return id
	}
	for i, scan := range scans {
		column, mapping := scan.column, &mappings[i]
		stored, isEnumerated := column.GetEnumeration()
		switch {
		case column.Texts != nil:
			mapping.ids = make([]int32, column.MaxStored+1)
			for dictionary, index := column.GetDictionary(), 0; index < dictionary.Len() && len(values) <= maxCount; index++ {
				mapping.ids[int64(index)-column.Base] = getID(Value{Text: string(dictionary.Get(index))})
			}
		case !isEnumerated:
			return nil
		case column.MaxStored < maxDirectlyIndexed:
			mapping.ids = make([]int32, column.MaxStored+1)
			for _, value := range stored {
				mapping.ids[value] = getID(Value{Integer: column.Base + int64(value)})
			}
		default:
			mapping.stored = stored
			for _, value := range stored {
				mapping.ids = append(mapping.ids, getID(Value{Integer: column.Base + int64(value)}))
			}
		}
		if len(values) > maxCount {
			return nil
		}
	}
	for i, scan := range scans {
		scan.valueIDs = mappings[i]
	}
	return values
}

// getIdentities returns, for each selected row of b, the id of its value if values are numbered, and else the value.
func (s *groupScan) getIdentities(b *batch) []int64 {
	if s.valueIDs.ids == nil {
		return b.getWidened(s.column, s.column.Base)
	}
	values, ids := b.getWidened(s.column, 0), s.valueIDs.ids
	if s.valueIDs.stored != nil {
		for i, value := range values {
			index, _ := slices.BinarySearch(s.valueIDs.stored, uint64(value))
			values[i] = int64(index)
		}
	}
	for i, value := range values {
		values[i] = int64(ids[value])
	}
	return values
}

// countDistinct writes the number of distinct values of each client in selection to counts.
func (m *Measure) countDistinct(w *worker, block int, selection *bitset.Block, counts *accumulator) {
	if !m.isEnumerated {
		clear(counts[:])
		forEachDistinct(w, block, selection, m.rollup.uncovered, func(offset uint16, _ int64) { counts[offset]++ })
		return
	}
	collectValueBits(w, block, m.rollup.uncovered, counts)
	for offset, seen := range counts[:] {
		counts[offset] = int64(bits.OnesCount64(uint64(seen)))
	}
}

// collectValueBits sets bit i of a client's element of seen if it has the value with id i. The ids are below [MaxBitValues].
func collectValueBits(w *worker, block int, scans []*groupScan, seen *accumulator) {
	clear(seen[:])
	for _, scan := range scans {
		scan.forEachBatch(w, block, func(b *batch) {
			ids := scan.getIdentities(b)
			for i, offset := range b.getOffsets(scan.group) {
				seen[offset] |= 1 << (ids[i] & 63)
			}
		})
	}
}

// forEachDistinct calls visit once for each pair of a client in selection and an identity among its rows.
func forEachDistinct(w *worker, block int, selection *bitset.Block, scans []*groupScan, visit func(offset uint16, identity int64)) {
	grouping := w.beginGrouping()
	for _, scan := range scans {
		scan.forEachBatch(w, block, func(b *batch) { grouping.add(selection, b.getOffsets(scan.group), scan.getIdentities(b), nil) })
	}
	for offset, rows := range grouping.byClient() {
		sortByValue(rows)
		for i, row := range rows {
			if i == 0 || row.value != rows[i-1].value {
				visit(offset, row.value)
			}
		}
	}
}

// IsEnumerable reports whether column has at most maxCount distinct values in the segments of rows, whatever the filter.
func (r *Rows) IsEnumerable(column segment.ColumnSpec, maxCount int) (ok bool) {
	var scans []*groupScan
	for _, s := range r.Segments {
		for _, group := range s.RowGroups {
			scan := &groupScan{segment: s, group: group}
			// A damaged row group fails the execution, whatever is planned for it.
			if scan.column = scan.getColumn(column); s.Verify(group, scan.column) == nil {
				scans = append(scans, scan)
			}
		}
	}
	return numberValues(scans, maxCount) != nil
}
