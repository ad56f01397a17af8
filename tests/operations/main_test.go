// Package operations_test tests the guarantees of docs/operations.md: privileges, TLS, poolers, shards, backups and upgrades.
package operations_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	buyersRule   = `{"source": "orders"}`
	partnersRule = `{"list": "partners"}`
)

// newClickHouse prepares a dedicated server, not yet started, with additional users given as XML.
func newClickHouse(t *testing.T, directory, users string) *embedded.ClickHouse {
	writeFile(t, filepath.Join(directory, "users.d", "test.xml"), "<clickhouse><users>"+users+"</users></clickhouse>")
	server, err := embedded.NewClickHouse(directory)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

// startPostgres starts a dedicated server, and returns it with its data directory.
func startPostgres(t *testing.T) (server *embedded.Postgres, data string) {
	directory := t.TempDir()
	server, err := embedded.NewPostgres(directory)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Start(t.Context()))
	return server, filepath.Join(directory, "data")
}

func connect(t testing.TB, dsn string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), dsn)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func execStatements(t *testing.T, conn *pgx.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := conn.Exec(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

func writeFile(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// runProgram runs a program other than muster, which must succeed.
func runProgram(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %v: %s", program, args, output)
}

// collapseSpaces replaces each run of white space with one space.
func collapseSpaces(text string) string { return strings.Join(strings.Fields(text), " ") }

// createFixture creates a source with clients 1 to 5, a list and an audience.
func createFixture(env *testenv.Installation) {
	env.ExecSQL("update tq.setting set attempts = 1")
	env.CreateSource("orders", "", "(id UInt64) engine = MergeTree order by id")
	// The first audience creates a schedule, whose task could be captured in a backup or read a detached part.
	env.ExecSQL("select audience.define('buyers', $1), tq.unschedule('audience.tend')", buyersRule)
	env.ExecSQL("call audience.put_list('partners', '{1,2}', 'id')")
	addBuyers(env, 1, 5)
}

// addBuyers inserts orders of the clients first to last, and publishes a version that includes them.
func addBuyers(env *testenv.Installation, first, last int) {
	env.ExecClickHouse("insert into %s select arrayJoin(range(%d, %d))", env.Table("orders"), first, last+1)
	env.RunProcess("select audience.refresh('buyers')")
}

// listIDs returns the ids from first to last inclusive, sorted as text.
func listIDs(first, last int) (ids []string) {
	for id := first; id <= last; id++ {
		ids = append(ids, strconv.Itoa(id))
	}
	slices.Sort(ids)
	return ids
}

// readMembersView returns the buyers in ClickHouse's view of members.
func readMembersView(env *testenv.Installation) []string {
	ids, err := env.SelectStrings(env.T.Context(), "select id from "+env.Table("members")+"(audience = 'buyers') order by id", nil)
	require.NoError(env.T, err)
	return ids
}

// runDoctor runs `muster doctor`, and returns the message of each failed check by its name.
func runDoctor(env *testenv.Installation) map[string]string {
	output, err := env.Command("doctor").Output()
	failedChecks := map[string]string{}
	for line := range strings.Lines(string(output)) {
		if fields := strings.Fields(line); strings.EqualFold(fields[0], "failed") {
			failedChecks[fields[1]] = strings.Join(fields[2:], " ")
		}
	}
	require.Equal(env.T, len(failedChecks) > 0, err != nil, string(output))
	return failedChecks
}
