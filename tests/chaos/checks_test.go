package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/tests/testenv"
)

// checkProcesses asserts that a task failed only after using all its attempts.
// Deliveries are exempt: each has one attempt, and a failed one is followed by a new delivery.
func (c *cluster) checkProcesses() {
	c.WaitUntilNoRows("select * from tq.process where date_finished is null")
	for _, row := range c.queryPostgres(c.T, `select count(*), type, status, left(error, 100) from tq.process group by 2, 3, 4 order by 3, 1 desc`) {
		c.T.Log("processes:", row)
	}
	assert.Empty(c.T, c.queryPostgres(c.T, `select type, failures, error from tq.task_record
		where status in ('FAILED', 'TIMEOUT') and failures < max_attempts and leader_id is null and type <> 'audience.deliver'`),
		"a transient fault was classified as a permanent error")
}

// checkVersions reads every version from ClickHouse, and compares it and its deliveries with the oracle's members.
func (w *workload) checkVersions() {
	setStore := client.NewSetStore(w.Store)
	defer setStore.Close()
	loadIDs := func(v version, column string) []string {
		set := w.QueryValue[uuid.UUID]("select "+column+" from audience.version where audience = $1 and version = $2", v.Audience, v.Version)
		clients, err := setStore.LoadBitmapByID(w.T.Context(), set)
		require.NoError(w.T, err)
		ids := map[string]bool{}
		require.NoError(w.T, client.ForEachID(w.T.Context(), w.Store, clients, func(id []byte) error {
			ids[string(id)] = true
			return nil
		}))
		return sortKeys(ids)
	}
	latest := map[string]version{}
	for _, v := range w.listVersions() {
		before, after := w.published[latest[v.Audience]], w.published[v]
		require.Equal(w.T, latest[v.Audience].Version+1, v.Version, "a version of %s is missing", v.Audience)
		assert.NotEqual(w.T, before, after, "%v was published twice", v)
		assert.Equal(w.T, after, loadIDs(v, "members_set"), v)
		assert.Equal(w.T, subtract(after, before), loadIDs(v, "entered_set"), v)
		assert.Equal(w.T, subtract(before, after), loadIDs(v, "exited_set"), v)
		latest[v.Audience] = v
	}
	assert.Len(w.T, w.published, w.QueryValue[int]("select position from audience.publication_state"), "positions have a gap")

	w.receiver.mu.Lock()
	defer w.receiver.mu.Unlock()
	for header, delivered := range w.receiver.deliveredMembers {
		assert.Equal(w.T, w.published[version{header.Audience, header.Version}], delivered, "delivery %v", header)
	}
	require.NoError(w.T, w.runSchedule(w.T.Context(), "audience.tend"))
	for name, rule := range w.audiences {
		members := w.dataset.Members(rule)
		assert.Equal(w.T, members, w.published[latest[name]], "the last version of %s", name)
		assert.Equal(w.T, members, sortKeys(w.receiver.audiences[name].members), "the receiver's members of %s", name)
		assert.ElementsMatch(w.T, members, w.queryClickHouse(w.T, fmt.Sprintf("select id from muster.members(audience = '%s')", name)), "the view of %s", name)
	}
}

func subtract(ids, others []string) []string {
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool { return slices.Contains(others, id) })
}

func (w *workload) checkLoads() {
	assert.Equal(w.T, []string{fmt.Sprint(w.sales.rowCount)}, w.queryClickHouse(w.T, "select count() from muster.source_sales"))
	assert.Equal(w.T, w.sales.rowCount, w.QueryValue[int]("select sum(row_count) from audience.load"))
}

func (c *cluster) checkDictionary() {
	type dictionaryCounts struct{ Rows, Numbers, IDs int }
	counts := c.QueryValue[string](`select concat_ws(' and ', 'number < ' || committed,
		(select string_agg(format('number not between %s and %s', lower(g), upper(g) - 1), ' and ') from unnest(gaps) g)) from audience.dictionary`)
	found, err := c.Select[dictionaryCounts](c.T.Context(), "select count() as rows, uniqExact(number) as numbers, uniqExact(id) as ids from muster.client where "+counts, nil)
	require.NoError(c.T, err)
	size := c.QueryValue[int]("select size from audience.dictionary")
	assert.Equal(c.T, []dictionaryCounts{{size, size, size}}, found, "the dictionary is not one-to-one")
	c.T.Log("clients numbered:", size)
}

func (c *cluster) checkLeaks() {
	c.ExecSQL("update audience.settings set delete_after = '0'")
	require.NoError(c.T, c.runSchedule(c.T.Context(), "audience.clean_up"))
	assert.Empty(c.T, subtract(
		c.queryClickHouse(c.T, "select set_id from muster.chunk union distinct select set_id from muster.durable_chunk"),
		c.QueryValue[[]string]("select array(select id::text from audience.stored_set)")), "chunks that the catalogue does not list")

	for _, leak := range []string{
		"tq.lease", "tq.ready_queue_entry", "tq.ready_queue_overflow", "tq.timer", "tq.follower", "tq.counted_process", "tq.share where date_finished is null",
		"tq.chore where last_error is not null", "audience.pending_load", "audience.subscription where unacknowledged_set is not null",
		"pg_stat_activity where state like 'idle in transaction%'", "pg_locks where locktype = 'advisory'",
	} {
		c.WaitUntilNoRows("select * from " + leak)
	}
	for _, leak := range []string{
		"name from system.tables where database = 'muster' and startsWith(name, 'staging')",
		"name from system.detached_parts where table = 'chunk'",
		"latest_fail_reason from system.mutations where not is_done",
	} {
		assert.Empty(c.T, c.queryClickHouse(c.T, "select "+leak), leak)
	}

	// A runner has a pool of each kind, and two connections to Postgres besides.
	assert.LessOrEqual(c.T, c.postgresProxy.countConnections(), len(c.runners)*(16+2))
	assert.LessOrEqual(c.T, c.clickHouseProxy.countConnections(), len(c.runners)*clickhouse.DefaultPoolSize)
	for _, runner := range c.runners {
		require.NoError(c.T, runner.Process.Signal(syscall.SIGTERM))
		assert.NoError(c.T, runner.Wait())
	}
	files, err := os.ReadDir(c.tempDirectory)
	require.NoError(c.T, err)
	assert.Empty(c.T, files, "temporary files")
	indexFiles, err := filepath.Glob(filepath.Join(c.indexDirectory, "*", "*", "*"))
	require.NoError(c.T, err)
	assert.NotEmpty(c.T, testenv.ListSegmentFiles(c.T, c.indexDirectory))
	for _, path := range indexFiles {
		assert.Regexp(c.T, `/lock$|\.segment$`, path, "temporary file in the index directory")
	}
	log, err := os.ReadFile(c.log.Name())
	require.NoError(c.T, err)
	assert.NotRegexp(c.T, "panic", string(log))
}

func (r *receiver) checkOutputDirectory(t require.TestingT) {
	partial, err := filepath.Glob(filepath.Join(r.outputDirectory, ".*"))
	require.NoError(t, err)
	assert.Empty(t, partial, "partially written deliveries")
}
