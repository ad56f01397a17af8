// Package index_test tests the forward index on real servers: its operators on large tables, its maintenance and its files.
package index_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	unpartitioned = "engine = MergeTree order by id"
	byMonth       = "engine = MergeTree partition by toYYYYMM(at) order by id"
	spentOverTen  = `{"source": "purchases", "during": {"from": "2024-01-01", "to": "2024-06-30"}, "having": {"sum": "amount", "gt": 10}}`
)

// fixture is an installation whose runners have an index directory of their own.
type fixture struct {
	*testenv.Installation
	indexDirectory string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return &fixture{indexDirectory: t.TempDir(), Installation: testenv.NewWithoutRunner(t)}
}

func (f *fixture) startWorker(options bitmapworker.Options) (stop func()) {
	options.IndexDirectory = f.indexDirectory
	return f.StartRunner(server.Options{Worker: options})
}

// createSmallPurchases creates the source purchases, in which only client 1 has spent over ten.
func (f *fixture) createSmallPurchases() {
	f.CreateSource("purchases", "at", "(id UInt32, at DateTime, amount Decimal(18, 2)) "+byMonth)
	f.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 6)")
}

// createLargePurchases creates the source purchases with one part for each month from January 2024 on.
// A part has too many rows for an inline build, and enough for a rollup. The clients fill more than one block.
func (f *fixture) createLargePurchases(monthCount int) {
	const rowCount = 150_000
	f.CreateSource("purchases", "at", "(id UInt32, at DateTime, amount Decimal(18, 2), shop UInt8, till Nullable(Int32)) "+byMonth)
	f.ExecClickHouse(`insert into %s select intHash32(number) %% 70000 as id,
		addMonths(toDateTime('2024-01-01'), intDiv(number, %[2]d)) + number %% %[2]d * 16,
		intHash32(number + 1) %% 500 / 100, intHash32(id) %% 50, nullIf(intHash32(number + 3) %% 5000 - 100, 7)
		from numbers(%[3]d)`, f.Table("purchases"), rowCount, monthCount*rowCount)
}

// listSegmentFiles returns the paths of the segments of all runners.
func (f *fixture) listSegmentFiles() []string {
	return testenv.ListSegmentFiles(f.T, f.indexDirectory)
}

func (f *fixture) sumSegmentBytes() (bytes int64) {
	for _, path := range f.listSegmentFiles() {
		if info, err := os.Stat(path); err == nil { // the runner may have deleted it since
			bytes += info.Size()
		}
	}
	return bytes
}

func (f *fixture) countScans() int {
	return f.QueryValue[int]("select count(*) from tq.task where type = 'audience.scan' and attempt > 0")
}

func (f *fixture) countMembers(rule string) int {
	return f.QueryValue[int]("call audience.count($1)", rule)
}

func (f *fixture) explainRule(rule string) string {
	return f.QueryValue[string]("call audience.explain($1, run => false)", rule)
}

// expectIndexMatchesScan checks that the index answers a rule without a scan, that it has members, and that a scan finds the same.
func (f *fixture) expectIndexMatchesScan(rule string, asOf ...string) {
	f.T.Helper()
	scanCount := f.countScans()
	actual := f.ListMembers(rule, asOf...)
	require.Equal(f.T, scanCount, f.countScans(), "scans for %s", rule)
	f.ExecSQL("update audience.settings set use_index = false")
	expected := f.ListMembers(rule, asOf...)
	f.ExecSQL("update audience.settings set use_index = true")
	require.NotEmpty(f.T, expected, rule)
	assert.True(f.T, assert.ObjectsAreEqual(expected, actual), "%d by a scan and %d by the index: %s", len(expected), len(actual), rule)
}

// waitUntilIndexed waits until a rule's plan reads only the index.
func (f *fixture) waitUntilIndexed(rule string) {
	f.T.Helper()
	testenv.WaitUntil(f.T, func(c *assert.CollectT) { assert.Regexp(c, `^\$ +index\n`, f.explainRule(rule)) })
}
