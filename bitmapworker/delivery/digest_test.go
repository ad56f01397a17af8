package delivery

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker/export"
)

func TestRowDigest_IgnoresOnlyRowOrder(t *testing.T) {
	computeDigest := func(rows ...[][]byte) string {
		var digest rowDigest
		for _, row := range rows {
			digest.addRow(row)
		}
		return digest.computeSum(export.CSV)
	}
	first, second := [][]byte{[]byte("1"), []byte("a")}, [][]byte{[]byte("2"), []byte("b")}
	assert.Equal(t, computeDigest(first, second), computeDigest(second, first))

	names := map[string]string{}
	for name, digest := range map[string]string{
		"no rows":        computeDigest(),
		"one row":        computeDigest(first),
		"duplicate row":  computeDigest(first, first),
		"two rows":       computeDigest(first, second),
		"swapped values": computeDigest([][]byte{first[0], second[1]}, [][]byte{second[0], first[1]}),
		"moved boundary": computeDigest([][]byte{[]byte("1a"), {}}),
		"empty cell":     computeDigest([][]byte{first[0], {}}),
		"null cell":      computeDigest([][]byte{first[0], nil}),
	} {
		assert.Empty(t, names[digest], "has the digest of %q", name)
		names[digest] = name
	}
}
