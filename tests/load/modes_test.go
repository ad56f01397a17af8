package load_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
)

const (
	january  = "id,at,amount\n1,2025-01-05,1.50\n"
	february = "id,at,amount\n2,2025-02-05,2.50\n3,2025-03-05,3.50\n"
)

func TestLoad_IsIdempotent(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	assert.True(t, f.load(fileload.Create, january).Unchanged)
	_, err := f.tryLoad(fileload.Create, february)
	require.ErrorContains(t, err, "--append")

	f.load(fileload.Append, february)
	assert.True(t, f.load(fileload.Append, february).Unchanged)
	assert.True(t, f.load(fileload.Append, "\ufeff"+january).Unchanged)
	assert.Len(t, f.readRows(), 3)

	f.load(fileload.Replace, february)
	assert.Len(t, f.readRows(), 2)
	assert.False(t, f.load(fileload.Append, january).Unchanged)
	f.requireCleanedUp()
}

func TestLoad_InvalidRowLoadsNothing(t *testing.T) {
	f := newFixture(t)
	const bad = february + "4,2025-02-30,1\n"
	_, err := f.tryLoad(fileload.Create, bad)
	require.ErrorContains(t, err, "line 4")
	assert.Zero(t, f.countRows("audience.source"))

	f.load(fileload.Create, january)
	for _, mode := range []fileload.Mode{fileload.Append, fileload.Replace} {
		_, err := f.tryLoad(mode, bad)
		require.ErrorContains(t, err, "line 4")
		assert.Len(t, f.readRows(), 1)
	}
	f.requireCleanedUp()
}

func TestAppend_KeepsOtherPartitions(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	const fingerprint = `
		SELECT toString((t.uuid, p.name, p.hash_of_all_files)) FROM system.parts p JOIN system.tables t ON t.database = p.database AND t.name = p.table
		WHERE p.database = $database AND p.table = 'source_sales' AND p.partition = '202501' AND p.active`
	before := f.queryClickHouse(fingerprint)
	require.Len(t, before, 1)
	f.load(fileload.Append, "AMOUNT;At;Id\n7;05.02.2025;2\n")
	assert.Equal(t, before, f.queryClickHouse(fingerprint))
	assert.Equal(t, []string{"1\t2025-01-05\t1.5", "2\t2025-02-05\t7"}, f.readRows())
}

func TestAppend_WidensColumns(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, "id,at,amount,units,later,zip\n7,2025-01-05,1.50,3,,01234\n")
	f.load(fileload.Append, "id,at,amount,units,later,zip,note\n007,1969-07-20 20:17,,0.125,5,1.10,new\n")
	assert.Equal(t, []string{
		"id String", "at DateTime64(0, 'UTC')", "amount Nullable(Decimal(18, 2))", "units Decimal(18, 3)",
		"later Nullable(Int64)", "zip String", "note Nullable(String)",
	}, f.readColumnTypes())
	f.load(fileload.Append, "id,at\n8.0,2025-01-06\n")
	assert.Equal(t, []string{
		"007\t1969-07-20 20:17:00\t\\N\t0.125\t5\t1.10\tnew",
		"7\t2025-01-05 00:00:00\t1.5\t3\t\\N\t01234\t\\N",
		"8\t2025-01-06 00:00:00\t\\N\t\\N\t\\N\t\\N\t\\N",
	}, f.readRows())
	assert.Equal(t, 1, f.countRows("audience.source_column where name = 'note'"))
}

func TestAppend_RefusesIncompatibleColumns(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	for content, expected := range map[string]string{
		"id,at,amount\n2,2025-02-05,1\n2,2025-02-05,about 3\n": `line 3, column "amount": "about 3" does not fit`,
		"id,at,sum\n2,2025-02-05,1\n":                          `lacks the column "amount" and has a new one, "sum"`,
		"id,amount\n2,1\n":                                     `no column "at"`,
	} {
		_, err := f.tryLoad(fileload.Append, content)
		assert.ErrorContains(t, err, expected)
	}
	assert.Len(t, f.readRows(), 1)
}

func TestAppend_RefusesNanosecondsWithLateYears(t *testing.T) {
	f := newFixture(t)
	const nanoseconds, lateYear = "id,until\n1,2024-01-01 10:00:00.123456789\n", "id,until\n2,2299-12-31\n"
	for first, second := range map[string]string{nanoseconds: lateYear, lateYear: nanoseconds} {
		f.load(fileload.Replace, first)
		_, err := f.tryLoad(fileload.Append, second)
		assert.ErrorContains(t, err, `column "until" cannot hold both nanoseconds and years from 2262`)
	}
	f.load(fileload.Replace, "id,until\n2,1950-12-31\n")
	f.load(fileload.Append, nanoseconds)
	assert.Equal(t, []string{"1\t2024-01-01 10:00:00.123456789", "2\t1950-12-31 00:00:00.000000000"}, f.readRows())
}

func TestReplace_KeepsNamesAndTypesOfEmptyColumns(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	before := f.readColumnTypes()
	f.forceReplace("ID,AT,Amount\n")
	assert.Equal(t, before, f.readColumnTypes())
	assert.Empty(t, f.readRows())
}

func TestLoad_DistinctTablePerSourceName(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"sales", "Sales", "sales (2025) `é`"} {
		request := f.newRequest(fileload.Create, january)
		request.Source = name
		_, err := fileload.Load(t.Context(), f.store, request)
		require.NoError(t, err)
	}
	assert.Equal(t, 3, f.countRows("(select distinct table_name from audience.source) tables"))
}

func TestLoad_RefusesUnownedTable(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, january)
	_, err := f.store.PG.Exec(t.Context(), "update audience.source set owned = false")
	require.NoError(t, err)
	_, err = f.tryLoad(fileload.Replace, february)
	assert.ErrorContains(t, err, "a table of yours")
}
