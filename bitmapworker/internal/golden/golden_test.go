// Package golden_test pins the spellings that installations have stored: JSON field names, cache keys and task types.
//
// The files in testdata hold every field of the types of release 0.2.0. A Go identifier may be renamed, but a change that fails
// these tests makes stored data unreadable, or readable with another meaning, and needs a migration.
package golden_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/publish"
	"github.com/muster-engine/muster/bitmapworker/internal/query"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/sample"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/list"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// storedTypes maps the name of a file in testdata to a pointer to the type that decodes it.
func storedTypes() map[string]any {
	return map[string]any{
		"plan":                new(plan.Plan),
		"snapshot":            new(source.Snapshot),
		"source_spec":         new(source.Spec),
		"stored_set":          new(setstore.Entry),
		"contact_shard":       new(list.Shard),
		"list_selection":      new(list.Selection),
		"list_receipt":        new(list.Receipt),
		"sample_block":        new(sample.Block),
		"build_result":        new(resolver.BuildResult),
		"scan_params":         new(query.ScanParams),
		"match_params":        new(list.MatchParams),
		"hash_params":         new(list.HashParams),
		"gather_result":       new(query.Result),
		"breakdown":           new(query.Breakdown),
		"version_head":        new(publish.Head),
		"prepared_refresh":    new(publish.Prepared),
		"feed_version":        new(client.Version),
		"destination_options": new(delivery.Options),
	}
}

func readTestdata(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return content
}

func TestStoredJSON_RoundTrip(t *testing.T) {
	for name, value := range storedTypes() {
		t.Run(name, func(t *testing.T) {
			stored := readTestdata(t, name+".json")
			require.NoError(t, json.Unmarshal(stored, value))
			encoded, err := json.Marshal(value)
			require.NoError(t, err)
			require.JSONEq(t, string(stored), string(encoded))
		})
	}
}

func TestKey_MatchesStoredKeys(t *testing.T) {
	var expected map[string]string
	require.NoError(t, json.Unmarshal(readTestdata(t, "keys.json"), &expected))

	actual := map[string]string{"escaping": plan.Key("<a&b>\u2028\"é\"", 1, []string(nil), []string{}, map[string]int{"b": 2, "a": 1})}
	for name, value := range storedTypes() {
		require.NoError(t, json.Unmarshal(readTestdata(t, name+".json"), value))
		actual[name] = plan.Key(value)
		if shard, ok := value.(*list.Shard); ok {
			actual[name+" catalog key"] = shard.Key(plan.AsSHA256)
		}
	}
	require.Equal(t, expected, actual)
}

func TestHandlers_CoverStoredTaskTypes(t *testing.T) {
	worker := bitmapworker.Worker{Engine: &query.Engine{Store: new(clickhouse.Store)}}
	require.Subset(t, slices.Collect(maps.Keys(worker.Handlers())), strings.Fields(string(readTestdata(t, "task_types.txt"))))
}
