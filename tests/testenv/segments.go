package testenv

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// ListSegmentFiles returns the paths of the index segments of every installation and runner in indexDirectory.
func ListSegmentFiles(t testing.TB, indexDirectory string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(indexDirectory, "*", "*", "*.segment"))
	require.NoError(t, err)
	return paths
}

// SegmentsContain reports whether any segment file in indexDirectory has text in it.
func SegmentsContain(t testing.TB, indexDirectory, text string) bool {
	t.Helper()
	return slices.ContainsFunc(ListSegmentFiles(t, indexDirectory), func(path string) bool {
		content, _ := os.ReadFile(path) // a runner may have deleted it since
		return bytes.Contains(content, []byte(text))
	})
}
