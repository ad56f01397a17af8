package lists_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is an installation with six clients. 1 and 2 share an address.
type fixture struct{ *testenv.Installation }

// newIdleFixture has no source and no runner. It fires no schedule, because those follow the real clock.
func newIdleFixture(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	f := fixture{testenv.NewWithoutRunner(t)}
	f.ExecSQL("delete from tq.chore where name = 'fire_schedules'")
	return f
}

func newEmptyFixture(t *testing.T) fixture {
	t.Helper()
	f := newIdleFixture(t)
	f.StartRunner(server.Options{})
	return f
}

func newUnmarkedFixture(t *testing.T) fixture {
	t.Helper()
	f := newEmptyFixture(t)
	f.CreateSource("clients", "", "(id Int64, city String, phone Nullable(String), email String) engine = MergeTree order by id")
	f.Insert("clients", `(1, 'Kazan', '(650)555-1212', 'family@example.com'), (2, 'Kazan', '+7 999 555-11-11', ' Family@Example.com'),
		(3, 'Omsk', '(800)555-0100', 'John_Smith@gmail.com'), (4, 'Omsk', null, 'Jane.Doe+shop@gmail.com'),
		(5, 'Omsk', 'none', 'jane.doe+shop@example.com'), (6, 'Ufa', '', '')`)
	return f
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	f := newUnmarkedFixture(t)
	f.ExecSQL("call audience.mark_contacts('clients', 'phone', 'email', 'us')")
	return f
}

type report struct{ rows, matched, unmatched, invalid int }

func (f fixture) queryReport(statement string, args ...any) (r report) {
	f.T.Helper()
	require.NoError(f.T, f.PG.QueryRow(f.T.Context(), statement, args...).Scan(&r.rows, &r.matched, &r.unmatched, &r.invalid))
	return r
}

func (f fixture) putList(name string, entries ...string) report {
	f.T.Helper()
	return f.queryReport("call audience.put_list($1, $2)", name, append([]string{}, entries...))
}

func (f fixture) addToList(name string, entries ...string) report {
	f.T.Helper()
	return f.queryReport("call audience.add_to_list($1, $2)", name, entries)
}

func (f fixture) requireSQLError(message, statement string, args ...any) {
	f.T.Helper()
	_, err := f.PG.Exec(f.T.Context(), statement, args...)
	require.ErrorContains(f.T, err, message)
}

func (f fixture) countStartedTasks(taskType string) int {
	return f.QueryValue[int]("select count(*) from tq.task where type = $1 and date_started is not null", taskType)
}

func (f fixture) writeFile(content string) string {
	path := filepath.Join(f.T.TempDir(), "list.csv")
	require.NoError(f.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// runMuster runs a command that must succeed, and returns its standard error followed by its standard output.
func (f fixture) runMuster(args ...string) string {
	f.T.Helper()
	stdout, stderr := f.RunMuster(args...)
	return stderr + stdout
}

func (f fixture) requireCommandError(message string, args ...string) {
	f.T.Helper()
	require.Contains(f.T, f.RunMusterExpectingError(args...), message)
}
