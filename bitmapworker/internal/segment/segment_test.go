package segment_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/segment/segmenttest"
)

var (
	timeColumn   = segment.ColumnSpec{Column: plan.Column{Name: "at"}, Encoding: segment.Integer}
	amountColumn = segment.ColumnSpec{Column: plan.Column{Name: "amount"}, Encoding: segment.Integer}
	textColumn   = segment.ColumnSpec{Column: plan.Column{Name: "city"}, Encoding: segment.Text}
)

func newMetadata(partName string, rowCount int, columns ...segment.ColumnSpec) segment.Metadata {
	return segment.Metadata{Parts: []plan.Part{{Name: partName, ID: partName, Rows: int64(rowCount), Days: plan.Always}}, Columns: columns}
}

func acquireAll(store *segment.Store) segment.Lease {
	return store.Acquire(func(*segment.Segment) bool { return true })
}

func FuzzWriter_RoundTrip(f *testing.F) {
	for _, valueBits := range []uint8{0, 7, 8, 16, 31, 44, 62} {
		f.Add(uint64(valueBits), uint16(40_000), valueBits)
	}
	f.Fuzz(func(t *testing.T, seed uint64, rowCount uint16, valueBits uint8) {
		type row struct {
			client uint32
			time   int64
			text   string
		}
		random, metadata := rand.New(rand.NewPCG(seed, 0)), newMetadata("all_1_1_0", int(rowCount), timeColumn, textColumn)
		metadata.IsSorted = true
		var expected, actual []row
		s := segmenttest.Build(t, segmenttest.NewStore(t), metadata, 0, func(w *segment.Writer) {
			for range rowCount {
				// Some values differ only in the bits that the radix sort drops.
				r := row{random.Uint32N(3*bitset.BlockSize) + bitset.BlockSize, (random.Int64N(1<<(valueBits%63)) - 100) &^ 0xffff0, "null"}
				code := int64(segment.Null)
				if random.IntN(20) == 0 {
					r.time = segment.Null
				} else {
					r.text = fmt.Sprint(random.IntN(300))
					code = w.Rows.EncodeText(1, []byte(r.text))
				}
				w.Rows.Add([]uint32{r.client}, [][]int64{{r.time}, {code}})
				expected = append(expected, r)
			}
		})
		for _, group := range s.RowGroups {
			require.NoError(t, s.Verify(group, group.Columns...))
			for block := range group.EndBlock() {
				start, end := group.GetBlockRows(block)
				for i := start; i < end; i++ {
					r := row{uint32(block*bitset.BlockSize) + uint32(group.Offsets()[i]), group.Columns[0].GetValueAt(i), "null"}
					if index := group.Columns[1].GetValueAt(i); index != segment.Null {
						r.text = string(group.Columns[1].GetDictionary().Get(int(index)))
					}
					if i > start && r.time < actual[len(actual)-1].time {
						t.Fatalf("row %d of block %d is out of order", i, block)
					}
					actual = append(actual, r)
				}
			}
		}
		for _, rows := range [][]row{expected, actual} {
			slices.SortFunc(rows, func(a, b row) int {
				return cmp.Or(cmp.Compare(a.client, b.client), cmp.Compare(a.time, b.time), cmp.Compare(a.text, b.text))
			})
		}
		require.True(t, slices.Equal(expected, actual))
	})
}

func TestEncodeFloat_KeepsOrder(t *testing.T) {
	ascending := []float64{math.Inf(-1), -1e300, -1, -math.SmallestNonzeroFloat64, 0, 0.1, math.MaxFloat64, math.Inf(1)}
	for i, value := range ascending {
		assert.Equal(t, value, segment.DecodeFloat(segment.EncodeFloat(value)))
		assert.Less(t, segment.EncodeFloat(value), segment.EncodeFloat(append(ascending, math.NaN())[i+1]))
	}
	assert.Zero(t, segment.EncodeFloat(math.Copysign(0, -1)))
	assert.Less(t, segment.EncodeFloat(math.NaN()), int64(segment.MaxValue))
	assert.Greater(t, segment.EncodeFloat(math.Inf(-1)), int64(-segment.MaxValue))
}

func TestWriter_RecordsUnsupportedColumns(t *testing.T) {
	s := segmenttest.Build(t, segmenttest.NewStore(t), newMetadata("all_1_1_0", 20_000, timeColumn, amountColumn, textColumn), 0, func(w *segment.Writer) {
		for i := range int64(20_000) {
			w.Rows.Add([]uint32{1}, [][]int64{{i}, {i / 19_999 * segment.MaxValue}, {w.Rows.EncodeText(2, fmt.Append(nil, i))}})
		}
	})
	assert.Equal(t, 0, s.FindColumn(timeColumn))
	assert.Contains(t, s.GetUnsupportedReason(amountColumn), "beyond")
	assert.Contains(t, s.GetUnsupportedReason(textColumn), "distinct values")
	assert.Equal(t, -1, s.FindColumn(textColumn))
}

// writeAmounts adds a segment in which client i has amount i, and returns the writer's error.
func writeAmounts(store *segment.Store, partName string, rowCount int, mayEvict bool) error {
	w, err := store.NewWriter(newMetadata(partName, rowCount, amountColumn), segment.WriterOptions{MayEvict: mayEvict})
	if err != nil {
		return err
	}
	defer w.Close()
	for i := range rowCount {
		w.Rows.Add([]uint32{uint32(i)}, [][]int64{{int64(i)}})
	}
	return w.Commit()
}

func TestStore_DetectsDamage(t *testing.T) {
	for name, damage := range map[string]func(content []byte) []byte{
		"flipped value":  func(content []byte) []byte { content[len(content)/2] ^= 1; return content },
		"flipped footer": func(content []byte) []byte { content[len(content)-20] ^= 1; return content },
		"other version":  func(content []byte) []byte { content[len(content)-8]++; return content },
		"truncated":      func(content []byte) []byte { return content[:len(content)/2] },
		"empty":          func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			store, err := segment.OpenStore(root, 1<<30)
			require.NoError(t, err)
			require.NoError(t, writeAmounts(store, "all_1_1_0", 10_000, false))
			require.NoError(t, store.Close())
			paths, _ := filepath.Glob(filepath.Join(root, "0", "*.segment"))
			content, err := os.ReadFile(paths[0])
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(paths[0], damage(content), 0o600))

			store, err = segment.OpenStore(root, 1<<30)
			require.NoError(t, err)
			defer store.Close()
			lease := acquireAll(store)
			for _, s := range lease.Segments {
				_, err := s.ComputeDigest(s.Columns)
				require.ErrorIs(t, err, segment.ErrDamaged)
			}
			lease.Release()
			assert.Empty(t, acquireAll(store).Segments)
			assert.NoFileExists(t, paths[0])
		})
	}
}

func TestStore_SurvivesTruncationOfMappedFile(t *testing.T) {
	root := t.TempDir()
	store, err := segment.OpenStore(root, 1<<30)
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, writeAmounts(store, "all_1_1_0", 10_000, false))
	lease := acquireAll(store)
	defer lease.Release()
	s := lease.Segments[0]
	require.NoError(t, os.Truncate(filepath.Join(root, "0", s.ID), 0))

	var value int64
	var fault *segment.FaultError
	require.ErrorAs(t, segment.CatchFault(func() { value = s.RowGroups[0].Columns[0].GetValueAt(9_999) }), &fault)
	assert.Zero(t, value)
	store.RemoveFaulted(fault)
	assert.Empty(t, acquireAll(store).Segments)
}

func TestStore_HoldsDiskBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 100_000
		store, err := segment.OpenStore(t.TempDir(), limit)
		require.NoError(t, err)
		defer store.Close()
		require.NoError(t, writeAmounts(store, "first", 10_000, true))
		time.Sleep(time.Minute)
		require.NoError(t, writeAmounts(store, "second", 10_000, true))
		require.ErrorIs(t, writeAmounts(store, "third", 10_000, true), segment.ErrFull, "the others are in use")

		time.Sleep(time.Hour)
		require.ErrorIs(t, writeAmounts(store, "third", 10_000, false), segment.ErrFull, "no gather needs it")
		require.NoError(t, writeAmounts(store, "third", 10_000, true))
		lease := acquireAll(store)
		defer lease.Release()
		require.Len(t, lease.Segments, 2)
		assert.Equal(t, "second", lease.Segments[0].Parts[0].Name)
		usedBytes, _ := store.Usage()
		assert.Equal(t, lease.Segments[0].Bytes()+lease.Segments[1].Bytes(), usedBytes)
	})
}

func TestStore_SharesRootBetweenRunners(t *testing.T) {
	root := t.TempDir()
	first, err := segment.OpenStore(root, 1<<30)
	require.NoError(t, err)
	defer first.Close()
	second, err := segment.OpenStore(root, 1<<30)
	require.NoError(t, err)
	require.NoError(t, writeAmounts(second, "all_1_1_0", 10, false))
	countFiles := func() int {
		paths, _ := filepath.Glob(filepath.Join(root, "1", "*.segment"))
		return len(paths)
	}

	require.NoError(t, first.RemoveUnusedDirectories(1))
	assert.Equal(t, 1, countFiles(), "its runner is up")
	require.NoError(t, second.Close())
	require.NoError(t, first.RemoveUnusedDirectories(0))
	assert.Equal(t, 1, countFiles(), "no client has been erased since it was built")
	require.NoError(t, first.RemoveUnusedDirectories(1))
	assert.Zero(t, countFiles())
}

func TestSegment_ContainsAny(t *testing.T) {
	s := segmenttest.Build(t, segmenttest.NewStore(t), newMetadata("all_1_1_0", 2), 0, func(w *segment.Writer) { w.Rows.Add([]uint32{5, 70_000}, nil) })
	assert.True(t, s.ContainsAny(roaring.BitmapOf(6, 70_000)))
	assert.False(t, s.ContainsAny(roaring.BitmapOf(6, 65_536+5, 1<<20)))
	assert.False(t, s.ContainsAny(roaring.New()))
}

func FuzzFindReplacedRows_KeepsLatestVersion(f *testing.F) {
	f.Add(uint64(1), uint16(40_000), uint16(50))
	f.Add(uint64(2), uint16(10), uint16(300))
	f.Fuzz(func(t *testing.T, seed uint64, firstRowCount, secondRowCount uint16) {
		type version struct{ number, part, position, isDeleted int64 }
		random, store, latest := rand.New(rand.NewPCG(seed, 0)), segmenttest.NewStore(t), map[int64]version{}
		var segments []*segment.Segment
		// The second part's block number sorts first as text.
		for part, name := range []string{"all_9_9_0", "all_10_10_0"} {
			rowCount := []int{int(firstRowCount), int(secondRowCount)}[part]
			segments = append(segments, segmenttest.Build(t, store, newMetadata(name, rowCount), 0, func(w *segment.Writer) {
				for position := range int64(rowCount) {
					key, v := random.Int64N(int64(firstRowCount)+1), version{random.Int64N(3), int64(part), position, random.Int64N(10) / 9}
					// Pairs of keys share their first hash.
					w.Keys.Add([]uint32{0}, [][]int64{{key / 2 * 0x9e3779b97f4a7c1 & (1<<62 - 1)}, {key}, {v.number}, {v.isDeleted}, {position}})
					if old, ok := latest[key]; !ok || v.number >= old.number {
						latest[key] = v
					}
				}
			}))
		}
		expected, actual := make([]*roaring.Bitmap, 2), make([]*roaring.Bitmap, 2)
		for i, s := range segments {
			expected[i] = roaring.Flip(roaring.New(), 0, uint64(s.CountPartRows()))
			var err error
			actual[i], _, err = segment.FindReplacedRows(s, s)
			require.NoError(t, err)
		}
		for _, v := range latest {
			if v.isDeleted == 0 {
				expected[v.part].Remove(uint32(v.position))
			}
		}
		inFirst, inSecond, err := segment.FindReplacedRows(segments[0], segments[1])
		require.NoError(t, err)
		assert.True(t, expected[0].Equals(roaring.Or(actual[0], inFirst)))
		assert.True(t, expected[1].Equals(roaring.Or(actual[1], inSecond)))
	})
}

func BenchmarkWriter(b *testing.B) {
	const rowCount = 1 << 21
	random, clients, values := rand.New(rand.NewPCG(1, 1)), make([]uint32, rowCount), [][]int64{make([]int64, rowCount), make([]int64, rowCount)}
	for row := range rowCount {
		clients[row], values[0][row], values[1][row] = random.Uint32N(10_000_000), random.Int64N(31*86_400), random.Int64N(2_000_000)
	}
	store, metadata := segmenttest.NewStore(b), newMetadata("all_1_1_0", rowCount, timeColumn, amountColumn)
	metadata.IsSorted = true
	for b.Loop() {
		w, err := store.NewWriter(metadata, segment.WriterOptions{BufferBytes: 1 << 30})
		require.NoError(b, err)
		w.Rows.Add(clients, values)
		require.NoError(b, w.Close())
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rowCount, "ns/row")
}
