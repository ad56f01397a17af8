package embedded_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
)

func TestPostgres_StartsWithAStalePIDFile(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	server, err := embedded.NewPostgres(directory)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Start(t.Context()))
	queryPostgres(t, server.DSN(), "create table kept as select 7 as n")
	path := filepath.Join(directory, "data", "postmaster.pid")
	var owner syscall.Stat_t
	require.NoError(t, syscall.Stat(path, &owner))

	// Postgres itself ignores the process of another user.
	unrelated := exec.Command("sleep", "600")
	if os.Geteuid() == 0 {
		unrelated.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	require.NoError(t, unrelated.Start())
	t.Cleanup(func() { _ = unrelated.Process.Kill() })

	for _, content := range []string{"", "\x00\x00\x00\x00", fmt.Sprintln(unrelated.Process.Pid)} {
		server.Stop()
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		require.NoError(t, os.Chown(path, int(owner.Uid), int(owner.Gid)))
		require.NoError(t, server.Start(t.Context()), "%q", content)
		require.Equal(t, "7", queryPostgres(t, server.DSN(), "select n from kept"))
	}
	server.Stop()
	require.NoError(t, unrelated.Process.Signal(syscall.SIGUSR2))
	require.EqualError(t, unrelated.Wait(), "signal: "+syscall.SIGUSR2.String(), "no other signal reached the process")
}

func TestPostgres_KeepsThePIDFileOfARunningServer(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	server, err := embedded.NewPostgres(directory)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Start(t.Context()))
	server.Stop()

	// It imitates a server that was started by hand: it has that name and working directory, and does not hold Muster's lock.
	sleepPath, err := exec.LookPath("sleep")
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), "postgres")
	require.NoError(t, os.Symlink(sleepPath, program))
	other := &exec.Cmd{Path: program, Args: []string{"sleep", "600"}, Dir: filepath.Join(directory, "data")}
	require.NoError(t, other.Start())
	t.Cleanup(func() { _, _ = other.Process.Kill(), other.Wait() })
	path := filepath.Join(other.Dir, "postmaster.pid")
	require.NoError(t, os.WriteFile(path, fmt.Appendln(nil, other.Process.Pid), 0o600))

	require.ErrorContains(t, server.Start(t.Context()), "which Muster did not start")
	require.FileExists(t, path)
}

func TestReservePort_NeverReturnsAReservedPort(t *testing.T) {
	t.Parallel()
	port, reservation, err := embedded.ReservePort(15_000, 32_000)
	require.NoError(t, err)
	defer reservation.Close()
	_, _, err = embedded.ReservePort(port, port+1)
	require.ErrorContains(t, err, "find a free port")
}
