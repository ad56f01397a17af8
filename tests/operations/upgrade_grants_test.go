package operations_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/sql"
)

func TestUpgrade_KeepsGrantsOnRoutinesThatTakeRules(t *testing.T) {
	t.Parallel()
	env := openArchive(t, "testdata/0.2.0.tar.gz")
	env.ExecSQL("grant execute on routine audience.gather, audience.count to pg_read_all_stats")
	env.ExecSQL("grant execute on routine audience.define to pg_read_all_stats with grant option")
	require.NoError(t, sql.Migrate(t.Context(), connect(t, env.PostgresDSN)))
	assert.Equal(t, []string{"count false", "define true", "gather false"}, env.QueryValue[[]string](`select array(
		select p.proname || ' ' || a.is_grantable from pg_proc p, aclexplode(p.proacl) a
		where p.pronamespace = 'audience'::regnamespace and a.grantee = 'pg_read_all_stats'::regrole order by 1)`))
}
