package exec

import (
	"cmp"
	"iter"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// groupedRow is a row that is waiting to be processed with the other rows of its client.
type groupedRow struct {
	value int64
	// tag has the client's offset in its low 16 bits. A sequence keeps the row's roles above them.
	tag uint64
}

// groupedRowBytes is the memory for each row: two copies, one of which grows by doubling.
const groupedRowBytes = 3 * 16

// grouping arranges the rows of one block by client, with a counting sort, which keeps each client's rows in order of arrival.
type grouping struct {
	arrived, sorted []groupedRow
	ends            [bitset.BlockSize]uint32
	// roles is a buffer for the argument of add.
	roles [batchSize]uint64
}

// beginGrouping returns the worker's grouping, emptied.
func (w *worker) beginGrouping() *grouping {
	if w.grouping == nil {
		w.grouping = new(grouping)
	}
	w.grouping.arrived = w.grouping.arrived[:0]
	return w.grouping
}

// add appends the rows whose clients are in selection. roles is nil, or parallel to offsets and values.
func (g *grouping) add(selection *bitset.Block, offsets []uint16, values []int64, roles []uint64) {
	count := len(g.arrived)
	rows := slices.Grow(g.arrived, len(offsets))[:count+len(offsets)]
	for i, offset := range offsets {
		rows[count] = groupedRow{values[i], uint64(offset)}
		if roles != nil {
			rows[count].tag |= roles[i] << 16
		}
		count += int(selection[offset>>6] >> (offset & 63) & 1)
	}
	g.arrived = rows[:count]
}

// byClient yields the offset and the rows of each client that has any. The loop's body may reorder the rows.
func (g *grouping) byClient() iter.Seq2[uint16, []groupedRow] {
	clear(g.ends[:])
	for _, row := range g.arrived {
		g.ends[uint16(row.tag)]++
	}
	var start uint32
	for offset, count := range g.ends[:] {
		g.ends[offset], start = start, start+count
	}
	g.sorted = slices.Grow(g.sorted[:0], len(g.arrived))[:len(g.arrived)]
	for _, row := range g.arrived {
		position := &g.ends[uint16(row.tag)]
		g.sorted[*position] = row
		*position++
	}
	return func(yield func(uint16, []groupedRow) bool) {
		for start := uint32(0); int(start) < len(g.sorted); {
			offset := uint16(g.sorted[start].tag)
			if !yield(offset, g.sorted[start:g.ends[offset]]) {
				return
			}
			start = g.ends[offset]
		}
	}
}

// sortByValue sorts a client's rows. Most clients have a few, which are often in order already.
func sortByValue(rows []groupedRow) {
	const maxInsertionSortRows = 16
	if len(rows) > maxInsertionSortRows {
		slices.SortFunc(rows, func(a, b groupedRow) int { return cmp.Compare(a.value, b.value) })
		return
	}
	for i := 1; i < len(rows); i++ {
		for j := i; j > 0 && rows[j].value < rows[j-1].value; j-- {
			rows[j], rows[j-1] = rows[j-1], rows[j]
		}
	}
}
