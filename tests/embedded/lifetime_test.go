package embedded_test

import (
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestUp_SignalsStopServersAndPreserveData(t *testing.T) {
	t.Parallel()
	// When the test runs as root, Postgres runs as another user, which cannot traverse this directory.
	private := filepath.Join(t.TempDir(), "a user's directory")
	require.NoError(t, os.Mkdir(private, 0o700))
	process := startUp(t, filepath.Join(private, "muster"))
	first := process.env
	queryPostgres(t, first["MUSTER_POSTGRES"], "create table kept as select 7 as n")
	queryClickHouse(t, first["CLICKHOUSE_HTTP"], "CREATE DATABASE mine",
		"CREATE TABLE kept ORDER BY n AS SELECT 1 AS n",
		"CREATE TABLE mine.kept ORDER BY n AS SELECT 2 AS n",
		"CREATE TABLE muster.kept ORDER BY n AS SELECT 3 AS n")

	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGINT} {
		require.False(t, process.areServersStopped())
		if code := process.signalAndWait(t, sig); sig == syscall.SIGKILL {
			testenv.WaitUntil(t, func(c *assert.CollectT) { assert.True(c, process.areServersStopped()) })
		} else {
			require.Zero(t, code, "%s: %s", sig, &process.output)
			require.True(t, process.areServersStopped(), sig)
		}

		process = startUp(t, process.directory, "--no-runner")
		require.Equal(t, "7", queryPostgres(t, process.env["MUSTER_POSTGRES"], "select n from kept"))
		require.Equal(t, "1\t2\t3", queryClickHouse(t, process.env["CLICKHOUSE_HTTP"],
			"SELECT * FROM default.kept a, mine.kept b, muster.kept c"))
	}
	require.Equal(t, first["MUSTER_POSTGRES"], process.env["MUSTER_POSTGRES"], "a saved address still works")
	info, err := os.Stat(private)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestUp_FailsWhenServerDiesAndAvoidsPortInUse(t *testing.T) {
	t.Parallel()
	process := startUp(t, t.TempDir(), "--no-runner")
	_, pid := process.readPIDs(t)

	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))

	require.Equal(t, 1, process.waitForExit(t))
	require.Contains(t, process.output.String(), "ClickHouse ended (signal: killed)")
	require.True(t, process.areServersStopped())

	old, err := url.Parse(process.env["CLICKHOUSE_HTTP"])
	require.NoError(t, err)
	conflictingListener, err := net.Listen("tcp", old.Host)
	require.NoError(t, err)
	defer conflictingListener.Close()
	require.Equal(t, "1", queryClickHouse(t, startUp(t, process.directory, "--no-runner").env["CLICKHOUSE_HTTP"], "SELECT 1"))
}

func TestUp_RunsUnprivilegedInDefaultDirectory(t *testing.T) {
	t.Parallel()
	home, err := os.MkdirTemp("", "muster-home-") // t.TempDir is in a directory that only this user can traverse
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(home)) })
	library, err := embedded.FindLibrary(t.Context())
	require.NoError(t, err)
	bin, err := embedded.FindPostgres(0)
	require.NoError(t, err)
	binary := testenv.GetBinary(t)

	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: 65534, Gid: 65534}
		require.NoError(t, os.Chown(home, int(user.Uid), int(user.Gid)))
		binary, library = copyExecutable(t, binary, home), copyExecutable(t, library, home)
	}
	env := []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "CHDB_LIB_PATH=" + library, "MUSTER_POSTGRES_BIN=" + bin}
	newCommand := func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = home, env, &syscall.SysProcAttr{Credential: user}
		return cmd
	}

	output, err := newCommand("migrate").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "no servers found: start them with `muster up`")

	process := startProcess(t, filepath.Join(home, ".local/share/muster"), newCommand("up"))
	output, err = newCommand("migrate").CombinedOutput()
	require.NoError(t, err, string(output))
	require.Equal(t, "1", queryClickHouse(t, process.env["CLICKHOUSE_HTTP"], "SELECT 1"))

	output, err = newCommand("migrate", "--clickhouse", process.env["MUSTER_CLICKHOUSE"]).CombinedOutput()
	require.Error(t, err, "a named server is never paired with an embedded one")
	require.Contains(t, string(output), "MUSTER_POSTGRES is not set")

	process.signalAndWait(t, syscall.SIGKILL)
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.True(c, process.areServersStopped()) })
}

// copyExecutable links or copies a program into directory, so that another user can execute it.
func copyExecutable(t *testing.T, path, directory string) string {
	t.Helper()
	destination := filepath.Join(directory, filepath.Base(path))
	if os.Link(path, destination) != nil {
		output, err := exec.Command("cp", path, destination).CombinedOutput()
		require.NoError(t, err, string(output))
	}
	require.NoError(t, os.Chmod(destination, 0o755))
	return destination
}
