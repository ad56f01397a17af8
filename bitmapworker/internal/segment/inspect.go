package segment

import (
	"encoding/binary"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// ComputeDigest returns a hash of each row's client and its values in columns, skipping those that the segment does not hold.
// It does not depend on the order of the rows or on their division into row groups.
func (s *Segment) ComputeDigest(columns []ColumnSpec) (digest uint64, err error) {
	var indexes []int
	for _, spec := range columns {
		if index := s.FindColumn(spec); index >= 0 {
			indexes = append(indexes, index)
		}
	}
	keyIndexes := []int{keyHashIndex, keyCheckIndex, keyVersionIndex, keyIsDeletedIndex, keyPositionIndex}
	for i, group := range slices.Concat(s.RowGroups, s.Keys) {
		if i == len(s.RowGroups) {
			indexes = keyIndexes
		}
		if err := s.Verify(group, group.Columns...); err != nil {
			return 0, err
		}
		if err := CatchFault(func() { digest += group.computeDigest(indexes) }); err != nil {
			return 0, err
		}
	}
	return digest, nil
}

func (g *RowGroup) computeDigest(columnIndexes []int) (digest uint64) {
	var encoded []byte
	for block := g.FirstBlock; block < g.EndBlock(); block++ {
		for row, end := g.GetBlockRows(block); row < end; row++ {
			encoded = binary.LittleEndian.AppendUint32(encoded[:0], uint32(block*bitset.BlockSize+int(g.Offsets()[row])))
			for _, index := range columnIndexes {
				column := g.Columns[index]
				if column == nil {
					continue
				}
				value := column.GetValueAt(row)
				if column.Texts != nil && value != Null {
					value = int64(xxhash.Sum64(column.GetDictionary().Get(int(value))))
				}
				encoded = binary.LittleEndian.AppendUint64(encoded, uint64(value))
			}
			digest += xxhash.Sum64(encoded)
		}
	}
	return digest
}

// ContainsAny reports whether any of clients has a row in the segment. A segment that cannot be read is taken to have one.
func (s *Segment) ContainsAny(clients *roaring.Bitmap) (found bool) {
	dense := bitset.FromBitmap(clients)
	err := CatchFault(func() {
		for _, group := range s.RowGroups {
			found = found || s.Verify(group) != nil
			for block := group.FirstBlock; !found && block < min(group.EndBlock(), len(dense)); block++ {
				start, end := group.GetBlockRows(block)
				found = !dense[block].IsEmpty() && slices.ContainsFunc(group.Offsets()[start:end], dense[block].Contains)
			}
		}
	})
	return found || err != nil
}

// ForEachText passes the values of a text column to visit. A value that several row groups have is passed for each.
func (s *Segment) ForEachText(spec ColumnSpec, visit func(text []byte)) error {
	for _, group := range s.RowGroups {
		column := group.Columns[s.FindColumn(spec)]
		if err := s.Verify(group, column); err != nil {
			return err
		}
		err := CatchFault(func() {
			for dictionary, index := column.GetDictionary(), 0; index < dictionary.Len(); index++ {
				visit(dictionary.Get(index))
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
