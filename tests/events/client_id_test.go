package events_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

func TestIngest_FollowsEmailCaseOfLastLoad(t *testing.T) {
	f := newFixture(t)
	path := filepath.Join(t.TempDir(), "clicks.csv")
	require.NoError(t, os.WriteFile(path, []byte("id,at\nAnn@Example.com,2025-01-01\n"), 0o600))
	replace := func(emailCase tabular.EmailCase) {
		hints := tabular.Hints{Client: "id", Time: "at", EmailCase: emailCase}
		_, err := fileload.Load(t.Context(), f.Store, fileload.Request{Source: "clicks", Path: path, Mode: fileload.Replace, Hints: hints})
		require.NoError(t, err)
	}
	lines := []string{`{"id":"ANN@example.com","event_id":"A"}`, `{"id":"ann@example.com","event_id":"A"}`, `{"id":"Bob"}`}

	replace(tabular.KeepEmailCase)
	assert.Equal(t, newResult(3, 0), f.postEvents(lines...))
	assert.Equal(t, []string{"ANN@example.com", "Ann@Example.com", "Bob", "ann@example.com"}, f.readRows("id"))

	replace(tabular.FoldEmailCase)
	assert.Equal(t, newResult(2, 1), f.postEvents(lines...))
	assert.Equal(t, []string{"Bob", "ann@example.com", "ann@example.com"}, f.readRows("id"))
}

func TestIngest_RejectsLongClientID(t *testing.T) {
	f := newFixture(t).createSource()
	longestID := strings.Repeat("a", 256)
	result := f.postEvents(`{"id":"`+longestID+`a"}`, `{"id":"`+longestID+`"}`)
	require.Len(t, result.Rejected, 1)
	assert.Contains(t, result.Rejected[0].Reason, "257 bytes long, and the limit is 256 bytes")
	assert.Equal(t, []string{longestID}, f.readRows("id"))
}
