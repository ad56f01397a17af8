package load_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/runner/server"
)

const allSales = `{"source": "sales"}`

func TestRecovery_GatherAndVersionSeeNoPartialFile(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, earlierFebruary)
	r := f.startRunner()
	r.ExpectMembers(allSales, "1", "9")
	f.interruptAppend()
	r.ExpectMembers(allSales, "1", "9")

	f.interruptAppend()
	r.ExecSQL("select audience.define('buyers', $1::text)", allSales)
	r.ExecSQL("call tq.wait($1)", r.QueryValue[int64]("select audience.refresh('buyers')"))
	assert.Equal(t, []int64{2}, r.QueryValue[[]int64]("select array_agg(distinct size) from audience.version"))
}

func TestWaitForRollbacks_RollsBackInterruptedAppend(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, earlierFebruary)
	f.interruptAppend()
	require.NoError(t, sourcetable.WaitForRollbacks(t.Context(), f.store))
	assert.Equal(t, earlierFebruaryRows, f.readRows())
}

func TestRecovery_PartialFileWithoutBackupIsRefusedUntilReplaced(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, earlierFebruary)
	f.interruptAppend()
	r := f.openInstallation()
	r.ExecClickHouse("OPTIMIZE TABLE %s FINAL", f.store.Table("source_sales"))
	r.ExecClickHouse("DROP TABLE %s", f.store.Table("staging-backup_sales"))
	r.StartRunner(server.Options{})

	_, err := r.TryListMembers(allSales)
	require.ErrorContains(t, err, "--replace")
	_, err = f.tryLoad(fileload.Append, february)
	require.ErrorContains(t, err, "--replace")
	f.load(fileload.Replace, february)
	r.ExpectMembers(allSales, "2", "3")
	f.requireCleanedUp()
}
