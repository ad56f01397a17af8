package load_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A fixture is an installation with no runner. It loads files into the source "sales".
type fixture struct {
	*testing.T
	store                *clickhouse.Store
	postgres, clickHouse string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{T: t, postgres: testenv.NewPostgres(t), clickHouse: testenv.NewClickHouse(t)}
	pool, err := pgxpool.New(t.Context(), f.postgres)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	f.store, err = clickhouse.Open(t.Context(), pool, f.clickHouse, clickhouse.Options{})
	require.NoError(t, err)
	t.Cleanup(f.store.Close)
	require.NoError(t, f.store.Migrate(t.Context()))
	return f
}

// newRequest saves a file whose client column is "id" and whose time column, if it has one, is "at".
func (f *fixture) newRequest(mode fileload.Mode, content string) fileload.Request {
	f.Helper()
	path := filepath.Join(f.TempDir(), "sales.csv")
	require.NoError(f, os.WriteFile(path, []byte(content), 0o600))
	request := fileload.Request{Source: "sales", Path: path, Mode: mode, Hints: tabular.Hints{Client: "id"}}
	if strings.HasPrefix(content, "id,at") {
		request.Hints.Time = "at"
	}
	return request
}

func (f *fixture) tryLoad(mode fileload.Mode, content string) (fileload.Result, error) {
	f.Helper()
	return fileload.Load(f.Context(), f.store, f.newRequest(mode, content))
}

func (f *fixture) load(mode fileload.Mode, content string) fileload.Result {
	f.Helper()
	result, err := f.tryLoad(mode, content)
	require.NoError(f, err)
	return result
}

// queryClickHouse returns the lines of a ClickHouse query in which $sales is the source's table.
func (f *fixture) queryClickHouse(query string) []string {
	f.Helper()
	query = strings.NewReplacer("$sales", f.store.Table("source_sales"), "$database", "'"+f.store.Database+"'").Replace(query)
	lines, err := f.store.SelectStrings(f.Context(), query, nil)
	require.NoError(f, err)
	return lines
}

func (f *fixture) readRows() []string {
	f.Helper()
	return f.queryClickHouse("SELECT formatRowNoNewline('TSV', *) AS line FROM $sales ORDER BY line")
}

func (f *fixture) readColumnTypes() []string {
	f.Helper()
	return f.queryClickHouse("SELECT name || ' ' || type FROM system.columns WHERE database = $database AND table = 'source_sales' ORDER BY position")
}

func (f *fixture) countRows(query string) (n int) {
	f.Helper()
	require.NoError(f, f.store.PG.QueryRow(f.Context(), "select count(*) from "+query).Scan(&n))
	return n
}

func (f *fixture) requireCleanedUp() {
	f.Helper()
	require.Empty(f, f.queryClickHouse("SELECT name FROM system.tables WHERE database = $database AND name LIKE 'staging%'"))
	require.Zero(f, f.countRows("audience.pending_load"))
}

// newLoadCommand returns a run of `muster load` that reads standard input.
func (f *fixture) newLoadCommand(source string, flags ...string) *exec.Cmd {
	env := []string{"MUSTER_POSTGRES=" + f.postgres, "MUSTER_CLICKHOUSE=" + f.clickHouse}
	return testenv.NewCommand(f.T, env, append([]string{"load", source, "-"}, flags...)...)
}
