package delivery

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/export"
)

// rowDigest is a multiset hash: the sum of the rows' SHA-256 hashes, in four 64-bit lanes. ClickHouse returns rows in no fixed order.
type rowDigest struct {
	lanes   [sha256.Size / 8]uint64
	encoded []byte
}

// addRow adds a row, in which a nil cell is null.
func (d *rowDigest) addRow(cells [][]byte) {
	d.encoded = d.encoded[:0]
	for _, cell := range cells {
		length := int64(len(cell))
		if cell == nil {
			length = -1
		}
		d.encoded = append(binary.AppendVarint(d.encoded, length), cell...)
	}
	hash := sha256.Sum256(d.encoded)
	for i := range d.lanes {
		d.lanes[i] += binary.LittleEndian.Uint64(hash[8*i:])
	}
}

// computeSum returns the digest of a file of the rows in the given format.
func (d *rowDigest) computeSum(format export.Format) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, format, d.lanes)))
}
