package operations_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

// A replicated table drops an insert that repeats a recent one, even if those rows have been deleted since.
func TestReconcile_RefillsViewDespiteInsertDeduplication(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.ExecClickHouse("alter table %s modify setting non_replicated_deduplication_window = 100", env.Table("published"))
	createFixture(env)
	require.NoError(t, env.Reconcile(t.Context()))
	env.RunProcess("select max(id) from tq.process where type = 'reconcile'")
	assert.Equal(t, listIDs(1, 5), readMembersView(env))
}
