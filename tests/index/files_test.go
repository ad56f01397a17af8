package index_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/tests/testenv"
)

// damageSegments rewrites each segment file. No runner may be running.
func (f *fixture) damageSegments(damage func(content []byte) []byte) {
	paths := f.listSegmentFiles()
	require.NotEmpty(f.T, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(f.T, err)
		require.NoError(f.T, os.WriteFile(path, damage(content), 0o600))
	}
}

func TestSegments_AreReusedAfterRestart(t *testing.T) {
	f := newFixture(t)
	stop := f.startWorker(bitmapworker.Options{})
	f.createLargePurchases(2)
	f.ExecSQL("call audience.index('purchases')")
	stop()
	original := f.listSegmentFiles()
	f.startWorker(bitmapworker.Options{})
	f.expectIndexMatchesScan(spentOverTen)
	assert.Equal(t, original, f.listSegmentFiles())
}

func TestSegments_AreRebuiltIfDamaged(t *testing.T) {
	f := newFixture(t)
	f.createSmallPurchases()
	threshold := 6
	for name, damage := range map[string]func([]byte) []byte{
		"zeroed arrays": func(content []byte) []byte { return append(make([]byte, 256), content[256:]...) },
		"truncated":     func(content []byte) []byte { return content[:len(content)/2] },
		"empty":         func([]byte) []byte { return nil },
		"other version": func(content []byte) []byte { content[len(content)-8]++; return content },
	} {
		stop := f.startWorker(bitmapworker.Options{})
		f.ExecSQL("call audience.index('purchases')")
		stop()
		damaged := f.listSegmentFiles()
		f.damageSegments(damage)
		stop = f.startWorker(bitmapworker.Options{})
		threshold++
		assert.Equal(t, []string{"1"}, f.ListMembers(fmt.Sprintf(`{"source": "purchases", "having": {"sum": "amount", "gt": %d}}`, threshold)), name)
		assert.NotContains(t, f.listSegmentFiles(), damaged[0], name)
		stop()
	}
	assert.Zero(t, f.countScans())
}

func TestSegments_StayWithinDiskBudget(t *testing.T) {
	f := newFixture(t)
	const budget = 4 << 20
	f.startWorker(bitmapworker.Options{IndexSize: budget})
	f.createLargePurchases(4)
	_, err := f.PG.Exec(t.Context(), "call audience.index('purchases')")
	require.ErrorContains(t, err, `300000 of the 600000 rows of source "purchases" are not indexed: the index has no disk space left`)
	f.expectIndexMatchesScan(`{"source": "purchases", "during": {"from": "2024-03-01"}, "having": {"sum": "amount", "gt": 20}}`)
	assert.NotZero(t, f.countMembers(spentOverTen))
	assert.LessOrEqual(t, f.sumSegmentBytes(), int64(budget))
	f.WaitUntilSQL("select note like '%no disk space%' from audience.index_progress")
}

func TestErase_DeletesSegmentsWithClientsRows(t *testing.T) {
	f := newFixture(t)
	f.CreateSource("people", "", "(id UInt8, city String) "+unpartitioned)
	f.Insert("people", "(1, 'Longyearbyen'), (2, 'Oslo')")
	// One runner is stopped before the erasure, and leaves its files behind.
	stop := f.startWorker(bitmapworker.Options{})
	f.startWorker(bitmapworker.Options{})
	f.WaitUntilSQL("select count(*) = 2 from audience.index_progress where percent = 100")
	stop()
	require.True(t, testenv.SegmentsContain(t, f.indexDirectory, "Longyearbyen"))

	f.ExecClickHouse("delete from %s where id = 1", f.Table("people"))
	f.ExecSQL("call audience.erase('{1}')")
	assert.False(t, testenv.SegmentsContain(t, f.indexDirectory, "Longyearbyen"))
	f.ExpectMembers(`{"source": "people", "where": {"city": {"is_set": true}}}`, "2")
}

func TestErase_KeepsRowsLeftInTableOutOfIndex(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.CreateSource("people", "", "(id UInt8, city String) "+unpartitioned)
	f.Insert("people", "(1, 'Longyearbyen'), (2, 'Oslo')")
	f.ExecSQL("call audience.index('people')")
	f.ExecSQL("call audience.erase('{1}')")
	f.ExecSQL("call audience.index('people')")
	assert.True(t, testenv.SegmentsContain(t, f.indexDirectory, "Oslo"))
	assert.False(t, testenv.SegmentsContain(t, f.indexDirectory, "Longyearbyen"))
	f.ExpectMembers(`{"source": "people", "where": {"city": {"is_set": true}}}`, "2")
}

func TestSegments_OmitContactColumns(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.CreateSource("people", "", "(id UInt8, email String, city String) "+unpartitioned)
	f.Insert("people", "(1, 'a@example.com', 'Oslo'), (2, '', 'Oslo')")
	f.ExecSQL("call audience.index('people')")
	f.ExecSQL("call audience.mark_contacts('people', email => 'email')")
	f.ExecSQL("call audience.index('people')")
	f.ExpectMembers(`{"source": "people", "where": {"email": {"is_set": true}}}`, "1")
	assert.True(t, testenv.SegmentsContain(t, f.indexDirectory, "Oslo"))
	assert.False(t, testenv.SegmentsContain(t, f.indexDirectory, "a@example.com"))
}

func TestRemoveSource_DeletesSegments(t *testing.T) {
	f := newFixture(t)
	f.startWorker(bitmapworker.Options{})
	f.createSmallPurchases()
	f.ExecSQL("call audience.index('purchases')")
	require.NotEmpty(t, f.listSegmentFiles())
	f.RunMuster("source", "remove", "purchases")
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.Empty(c, f.listSegmentFiles()) })
}

func TestReconcile_DiscardsSegments(t *testing.T) {
	f := newFixture(t)
	stop := f.startWorker(bitmapworker.Options{})
	f.createSmallPurchases()
	f.ExecSQL("call audience.index('purchases', rebuild => true)")
	stop()
	original := f.listSegmentFiles()
	f.ExecSQL("update audience.source set generation = generation - 1") // as in a backup from before the rebuild
	f.RunMuster("reconcile")
	f.startWorker(bitmapworker.Options{})
	f.ExecSQL("call audience.index('purchases')")
	assert.NotContains(t, f.listSegmentFiles(), original[0])
	f.ExpectMembers(spentOverTen, "1")
}
