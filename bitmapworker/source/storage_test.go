package source

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

func TestResolveStorage_ReadMode(t *testing.T) {
	for name, c := range map[string]struct {
		table    tableInfo
		expected plan.ReadMode
	}{
		"replicated with a quoted sign": {
			tableInfo{EngineFull: "ReplicatedVersionedCollapsingMergeTree('/a,(b', '{replica}', `s\\`n`, v) ORDER BY (a, b)"},
			plan.ReadMode{Final: true, Sign: "s`n"},
		},
		"partitioned by a column of the sorting key": {
			tableInfo{EngineFull: "SharedReplacingMergeTree", PartitionKey: "toYYYYMM(at)", SortingKey: "id, at"},
			plan.ReadMode{Final: true},
		},
		"sorted by day": {
			tableInfo{EngineFull: "ReplacingMergeTree", PartitionKey: "toYYYYMM(at)", SortingKey: "toDate(at), id", DefersPruning: true},
			plan.ReadMode{Final: true, FilterAfterFinal: true, BucketColumn: "at", BucketDays: 2},
		},
	} {
		resolved, err := resolveStorage(t.Context(), nil, &c.table)
		if assert.NoError(t, err, name) {
			assert.Equal(t, c.expected, resolved.mode, name)
		}
	}
}

func TestReplicaStatus_IsBehind(t *testing.T) {
	initial := []replicaStatus{{Path: "a", LogMaxIndex: 7, LogPointer: 8, Time: 100}, {Path: "empty", Time: 100}}
	for status, expected := range map[replicaStatus]bool{
		{Path: "a", LogPointer: 7}: true,
		{Path: "a", LogPointer: 8, InsertsInQueue: 1, OldestInsertTime: 100}:                  true,
		{Path: "a", LogPointer: 9, LogMaxIndex: 20, InsertsInQueue: 1, OldestInsertTime: 101}: false,
		{Path: "empty"}:                   false,
		{Path: "empty", IsReadOnly: true}: true,
	} {
		assert.Equal(t, expected, status.isBehind(initial), "%+v", status)
	}
}
