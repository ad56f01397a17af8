package listfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRead_RefusesLongClientID(t *testing.T) {
	longestID := strings.Repeat("x", 256)
	entries, _, err := readEntries(t, "client_id\n"+longestID+"\n", Options{})
	require.NoError(t, err)
	assert.Len(t, entries, 1)

	_, _, err = readEntries(t, "client_id\n1\n"+longestID+"x\n", Options{})
	require.ErrorContains(t, err, "line 3: a client id is 257 bytes long, and the limit is 256 bytes")
	_, err = ReadValues([]string{"1", longestID + "x"}, Options{Kind: ID}, func(Entry) error { return nil })
	assert.ErrorContains(t, err, "element 2: a client id is 257 bytes long")
}
