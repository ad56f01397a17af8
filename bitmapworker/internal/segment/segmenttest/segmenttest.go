// Package segmenttest builds segments for tests and benchmarks that use no server.
package segmenttest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// NewStore returns an empty store that is closed when the test ends.
func NewStore(t testing.TB) *segment.Store {
	t.Helper()
	store, err := segment.OpenStore(t.TempDir(), 1<<40)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// Build commits the segment that fill writes, and returns it. It stays mapped until the test ends.
// bufferBytes is [segment.WriterOptions.BufferBytes]: zero gives the smallest row groups.
func Build(t testing.TB, store *segment.Store, metadata segment.Metadata, bufferBytes int64, fill func(*segment.Writer)) *segment.Segment {
	t.Helper()
	before := store.Acquire(func(*segment.Segment) bool { return true })
	defer before.Release()
	writer, err := store.NewWriter(metadata, segment.WriterOptions{BufferBytes: bufferBytes, TextBytes: 1 << 20})
	require.NoError(t, err)
	fill(writer)
	require.NoError(t, writer.Commit())
	require.NoError(t, writer.Close())
	added := store.Acquire(func(s *segment.Segment) bool { return !slices.Contains(before.Segments, s) })
	t.Cleanup(added.Release)
	return added.Segments[0]
}
