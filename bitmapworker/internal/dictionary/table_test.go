package dictionary

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTable_GrowTextsStaysWithinMaxBytes(t *testing.T) {
	ids := newTable(1)
	maxBytes := ids.bytes() + 1000
	assert.False(t, ids.growTexts(1001, maxBytes))
	require.True(t, ids.growTexts(400, maxBytes))
	ids.texts = append(ids.texts, make([]byte, 400)...)
	assert.True(t, ids.growTexts(100, maxBytes), "the spare capacity suffices")
	assert.False(t, ids.growTexts(101, maxBytes), "the old and the new array would exceed maxBytes together")
	assert.LessOrEqual(t, ids.bytes(), maxBytes)
}
