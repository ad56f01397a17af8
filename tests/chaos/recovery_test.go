package chaos_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// TestRecovery_SpecificFaults injects, one at a time, the faults that the random test rarely produces.
func TestRecovery_SpecificFaults(t *testing.T) {
	t.Parallel()
	s := newServers(t)
	s.CreateSource("orders", "", "(id Int64, amount Int64) engine = MergeTree order by id")
	s.Insert("orders", "(1, 10), (2, 20), (3, 30)")
	s.ExecSQL("select tq.configure('retry_delay', '0')")

	// The steps share the servers, which are slow to start.
	runStep := func(name string, test func(t *testing.T, s *servers)) {
		t.Run(name, func(t *testing.T) {
			own, r := *s, *s.Installation
			own.Installation, r.T = &r, t
			test(t, &own)
		})
	}
	threshold := 10
	options := server.Options{Worker: bitmapworker.Options{IndexDirectory: t.TempDir()}}
	// checkRules has a new runner evaluate two rules. The first is repeated, and is scanned, so it reuses stored sets.
	// The second is new each time, and reuses an index segment.
	checkRules := func(s *servers) {
		defer s.StartRunner(options)()
		s.ExecSQL("update audience.settings set use_index = false")
		assert.Equal(s.T, []string{"2", "3"}, s.ListMembers(`{"source": "orders", "having": {"sum": "amount", "gt": 10}}`))
		s.ExecSQL("update audience.settings set use_index = true")
		threshold++
		assert.Equal(s.T, []string{"2", "3"}, s.ListMembers(fmt.Sprintf(`{"source": "orders", "having": {"sum": "amount", "gt": 10.%d}}`, threshold)))
	}

	addParts := func(s *servers, count int) {
		s.ExecClickHouse("system stop merges muster.chunk")
		s.ExecClickHouse(`insert into muster.chunk (set_id, data) select generateUUIDv4(), 'unlisted' from numbers(%d)
			settings max_block_size = 1, min_insert_block_size_rows = 1`, count)
	}

	runStep("waiting for ClickHouse costs no attempt", func(t *testing.T, s *servers) {
		proxy := newProxy(t, s.ClickHouseDSN)
		s.ClickHouseDSN = proxy.dsn
		s.StartRunner(server.Options{})
		s.ExpectMembers(`{"source": "orders"}`, "1", "2", "3")
		var process int64
		proxy.disconnectDuring(func() {
			process = s.QueryValue[int64](`select audience.gather('{"source": "orders"}')`)
			// Three attempts would open fewer connections than this.
			testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Greater(t, proxy.rejectedCount.Load(), int64(10)) })
		})
		s.WaitForProcess(process)
		assert.Zero(t, s.QueryValue[int]("select sum(failures) from tq.task_record where process_id = $1", process))
	})

	runStep("a stored set is rebuilt each time it is lost", func(_ *testing.T, s *servers) {
		for range 6 {
			checkRules(s)
			s.ExecClickHouse("truncate table muster.chunk")
		}
	})

	for name, corrupt := range map[string]corruptFunc{"emptied": truncateFile, "zeroed": zeroFile} {
		runStep("segments that a power loss "+name+" are rebuilt", func(t *testing.T, s *servers) {
			checkRules(s)
			paths := testenv.ListSegmentFiles(t, options.Worker.IndexDirectory)
			require.NotEmpty(t, paths)
			for _, path := range paths {
				require.NoError(t, corrupt(path))
			}
			checkRules(s)
			assert.NotEmpty(t, testenv.ListSegmentFiles(t, options.Worker.IndexDirectory))
		})

		runStep("parts that a power loss "+name+" are rebuilt and removed", func(t *testing.T, s *servers) {
			checkRules(s)
			addParts(s, 110) // more than the default max_suspicious_broken_parts
			s.simulatePowerLoss(corrupt)
			checkRules(s)

			s.simulatePowerLoss(corrupt) // this time the clean-up is the first to read them
			s.StartRunner(server.Options{})
			s.ExecClickHouse("insert into muster.chunk (set_id, data) select generateUUIDv4(), 'unlisted'")
			s.ExecSQL("update audience.settings set delete_after = '0'")
			require.NoError(t, s.runSchedule(t.Context(), "audience.clean_up"))
			assert.Empty(t, s.queryClickHouse(t, "select data from muster.chunk union all select name from system.detached_parts"))
		})
	}

	runStep("a broken part that only merges read does not block the clean-up", func(t *testing.T, s *servers) {
		// A large part has a file for each column, and the clean-up does not read the one that breaks.
		s.ExecClickHouse("alter table muster.chunk modify setting min_bytes_for_wide_part = 0")
		addParts(s, 20)
		s.simulatePowerLoss(zeroFile)
		s.StartRunner(server.Options{})
		s.ExecSQL("update audience.settings set delete_after = '0'")
		require.NoError(t, s.runSchedule(t.Context(), "audience.clean_up"))
		assert.Empty(t, s.queryClickHouse(t, "select data from muster.chunk"))
	})

	runStep("reserved client numbers survive a crash of Postgres", func(t *testing.T, s *servers) {
		s.ExecSQL("alter system set wal_writer_delay = '10s'")
		s.ExecSQL("select pg_reload_conf()")
		s.ExecSQL("set local synchronous_commit = off; select audience.reserve_numbers(1000)")
		reserved := s.QueryValue[int]("select reserved from audience.dictionary")
		s.postgres.Kill()
		require.NoError(t, s.postgres.Start(t.Context()))
		s.PG.Reset()
		assert.Equal(t, reserved, s.QueryValue[int]("select reserved from audience.dictionary"))
	})
}
