package dictionary

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

func TestMatchSalted_SendsNeitherValueNorRepeatableHash(t *testing.T) {
	const value = "ann@example.com"
	var first, second clickhouse.Params
	sent := strings.ToLower(fmt.Sprint(MatchSalted(&first, "id", []string{value}), first))
	MatchSalted(&second, "id", []string{value})
	assert.NotContains(t, sent, value)
	assert.NotContains(t, sent, fmt.Sprintf("%x", sha256.Sum256([]byte(value)))[:16])
	assert.NotEqual(t, first[1], second[1])
}

func TestAppendIDSpellings_FoldsOnlyUUIDs(t *testing.T) {
	const lower, upper, mixed = "0a0b0c0d-0000-4000-8000-00000000000f", "0A0B0C0D-0000-4000-8000-00000000000F", "0A0b0c0d-0000-4000-8000-00000000000f"
	assert.Equal(t, []string{lower, upper}, AppendIDSpellings(nil, lower))
	assert.Equal(t, []string{mixed, lower, upper}, AppendIDSpellings(nil, mixed))
	for _, id := range []string{"Cust7x", strings.Repeat("Z", len(lower))} {
		assert.Equal(t, []string{id}, AppendIDSpellings(nil, id))
	}
}
