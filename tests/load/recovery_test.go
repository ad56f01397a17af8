package load_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// earlierFebruary shares a partition with the half of the file `february` that type halfway attaches.
const earlierFebruary = january + "9,2025-02-01,9.50\n"

var earlierFebruaryRows = []string{"1\t2025-01-05\t1.5", "9\t2025-02-01\t9.5"}

// openInstallation returns the fixture's installation, with no runner.
func (f *fixture) openInstallation() *testenv.Installation {
	return testenv.Open(f.T, f.postgres, f.clickHouse)
}

func (f *fixture) startRunner() *testenv.Installation {
	r := f.openInstallation()
	r.StartRunner(server.Options{})
	return r
}

// interruptAppend attaches client 2 of the file `february` but not client 3, as a crash of ClickHouse can.
func (f *fixture) interruptAppend() {
	f.Helper()
	rowCount, conn := len(f.readRows()), f.store.CH
	f.store.CH = partialAttachConn{conn}
	returned, err := f.loadWithHook(f.Context(), f.newRequest(fileload.Append, february), func() {})
	f.store.CH = conn
	require.False(f, returned, err)
	require.Len(f, f.readRows(), rowCount+1)
}

// statementHook passes each statement through a function.
type statementHook struct {
	driver.Conn
	rewrite func(statement string) string
}

func (h statementHook) Exec(ctx context.Context, statement string, arguments ...any) error {
	return h.Conn.Exec(ctx, h.rewrite(statement), arguments...)
}

func TestAppend_RefusesWrongRowCount(t *testing.T) {
	for name, suffix := range map[string]string{"too few": " LIMIT 1", "too many": " ARRAY JOIN [1, 2] AS copy"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.load(fileload.Create, earlierFebruary)
			f.store.CH = statementHook{f.store.CH, func(statement string) string {
				if strings.HasPrefix(statement, "INSERT INTO") {
					return statement + suffix
				}
				return statement
			}}
			_, err := f.tryLoad(fileload.Append, "id,at,amount\n2,2025-03-01,0.125\n")
			require.ErrorContains(t, err, "expected 2 earlier rows and 1 from the file")
			assert.Equal(t, earlierFebruaryRows, f.readRows())
			assert.Equal(t, 1, f.countRows("audience.load"))
			f.requireCleanedUp()
		})
	}
}

func TestAppend_WideningKeepsAllRowsUnderOverflowModeBreak(t *testing.T) {
	f := newFixture(t)
	var content strings.Builder
	content.WriteString("id,amount\n")
	for id := range 300_000 {
		fmt.Fprintf(&content, "%d,1\n", id)
	}
	f.load(fileload.Create, content.String())
	limited := testenv.Open(t, f.postgres, testenv.WithSettings(t, f.clickHouse, "max_rows_to_read=100000&read_overflow_mode=break"))
	_, err := fileload.Load(t.Context(), limited.Store, f.newRequest(fileload.Append, "id,amount\n1,0.5\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{"(300001,300000.5)"}, f.queryClickHouse("SELECT toString((count(), sum(amount))) FROM $sales"))
}

func TestAppend_WidensAfterLightweightDelete(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, "id,amount\n1,1\n2,2\n")
	f.openInstallation().ExecClickHouse("DELETE FROM %s WHERE id = 2", f.store.Table("source_sales"))
	f.load(fileload.Append, "id,amount\n3,0.5\n")
	assert.Equal(t, []string{"1\t1", "3\t0.5"}, f.readRows())
}

func TestRecovery_RunnerRollsBackInterruptedAppend(t *testing.T) {
	for _, isMerged := range []bool{false, true} {
		t.Run(fmt.Sprint("merged=", isMerged), func(t *testing.T) {
			f := newFixture(t)
			f.load(fileload.Create, earlierFebruary)
			f.interruptAppend()
			if isMerged {
				f.openInstallation().ExecClickHouse("OPTIMIZE TABLE %s FINAL", f.store.Table("source_sales"))
			}
			f.startRunner().ExecSQL("update tq.schedule set date_next = tq.now() where name = 'audience.recover_loads'")
			f.openInstallation().WaitUntilSQL("not exists (select from audience.pending_load)")
			assert.Equal(t, earlierFebruaryRows, f.readRows())
			assert.Zero(t, f.countRows("tq.schedule where name = 'audience.recover_loads'"))
			f.requireCleanedUp()
		})
	}
}

func TestRecovery_InterruptedRollbackIsRepeated(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, earlierFebruary)
	f.interruptAppend()
	f.openInstallation().ExecClickHouse("OPTIMIZE TABLE %s FINAL", f.store.Table("source_sales"))
	// The partition is restored, with new block numbers, but the rollback is not recorded.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	st := *f.store
	st.CH = hookedConn{st.CH, func() {
		if len(f.readRows()) == len(earlierFebruaryRows) {
			cancel()
		}
	}}
	require.Error(t, sourcetable.RecoverAll(ctx, &st))
	require.Equal(t, 1, f.countRows("audience.pending_load where state = 'rolling_back'"))

	f.load(fileload.Append, february)
	assert.Len(t, f.readRows(), 4)
	assert.Subset(t, f.readRows(), earlierFebruaryRows)
	f.requireCleanedUp()
}
