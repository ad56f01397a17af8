package events_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIngest_RepeatedBlockIsNotDeduplicated(t *testing.T) {
	f := newFixture(t).createSource()
	f.ExecClickHouse("alter table %s modify setting non_replicated_deduplication_window = 100", f.Table("source_clicks"))
	for range 2 {
		assert.Equal(t, newResult(1, 0), f.postEvents(`{"id": "a", "at": "2025-01-01T10:00:00Z"}`))
	}
	assert.Equal(t, []string{"a", "a"}, f.readRows("id"))
}
