package memory_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/internal/memory"
)

func listCached(budget *memory.Budget) (values []int) {
	for key := range 10 {
		if value, ok := budget.Get[int](key); ok {
			values = append(values, value)
		}
	}
	return values
}

func TestBudget_ShrinksCacheForOtherUses(t *testing.T) {
	budget := memory.NewBudget(1_050_000)
	for key := range 10 {
		budget.Put(key, key, 100_000)
	}
	assert.Len(t, listCached(budget), 10)

	release, err := budget.Reserve(t.Context(), 300_000)
	require.NoError(t, err)
	assert.Equal(t, []int{3, 4, 5, 6, 7, 8, 9}, listCached(budget))
	release()

	budget.Track(func() int64 { return 800_000 })
	budget.Trim()
	assert.Equal(t, []int{8, 9}, listCached(budget))
}

func TestBudget_RunsOversizedReservationAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memory.NewBudget(1000)
		releaseSmall, err := budget.Reserve(t.Context(), 1)
		require.NoError(t, err)
		isReserved := false
		go func() {
			_, err := budget.Reserve(t.Context(), 5000)
			isReserved = err == nil
		}()
		synctest.Wait()
		assert.False(t, isReserved)
		budget.Charge(100)()

		releaseSmall()
		synctest.Wait()
		assert.True(t, isReserved)
	})
}
