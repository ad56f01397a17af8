package tq_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Postgres commits only after it has sent the result, which here exceeds the socket buffers.
// tcp_user_timeout, which only Linux supports, terminates the session.
func TestStalledSession_BlockedOnWriteReleasesLock(t *testing.T) {
	f := newFixture(t)
	large := newTask("large")
	large.Params = strings.Repeat("x", 8<<20)
	f.submit(large)
	f.exec("select tq.register_runner('frozen', '{x}')")

	conn, err := f.pool.Acquire(t.Context())
	require.NoError(t, err)
	frozen := conn.Hijack().PgConn()
	defer frozen.Conn().Close()
	pipeline := frozen.StartPipeline(t.Context())
	pipeline.SendQueryParams("select * from tq.exchange('frozen', '{}', '{}', '{}', '{}', '{x}', 1, '3 seconds')", nil, nil, nil, nil)
	require.NoError(t, pipeline.Sync())

	f.waitUntil("select not exists (select from pg_stat_activity where pid = $1 and wait_event is distinct from 'ClientWrite')", frozen.PID())
	f.exec("set local lock_timeout = '1min'; select tq.lock_engine()")
	f.claimOnly("large")
}
