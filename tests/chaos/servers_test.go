package chaos_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

// servers is an installation on dedicated servers, into which a test may inject faults.
type servers struct {
	*testenv.Installation

	postgres   *embedded.Postgres
	clickHouse *embedded.ClickHouse
	// dataDirectory is ClickHouse's, and isMounted is true if it is a tmpfs.
	dataDirectory string
	isMounted     bool
}

func newServers(t *testing.T) *servers {
	t.Helper()
	dir := t.TempDir()
	s := &servers{dataDirectory: filepath.Join(dir, "clickhouse", "data")}
	s.isMounted = mountTmpfs(t, s.dataDirectory)
	pair, err := embedded.Start(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pair.Stop()) })
	s.postgres, s.clickHouse = pair.Postgres, pair.ClickHouse
	s.Installation = testenv.NewOnServers(t, testenv.Migrate(t, s.postgres.DSN()), s.clickHouse.DSN("muster"))
	return s
}

const diskSize = 3 << 30

// mountTmpfs mounts a tmpfs on a new directory, and reports whether it could. A child process unmounts it, even if the test is killed.
func mountTmpfs(t *testing.T, dir string) bool {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o700))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", diskSize), "tmpfs", dir).CombinedOutput(); err != nil {
		t.Logf("no tmpfs, so ClickHouse's disk will be filled by reserving its free space: %s", out)
		return false
	}
	unmounter := exec.Command("sh", "-c", `read _; umount -l "$0"`, dir)
	unmounter.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := unmounter.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, unmounter.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, unmounter.Wait())
	})
	return true
}

// restartClickHouse kills the server, and calls action before it starts it again.
func (s *servers) restartClickHouse(action func()) {
	s.clickHouse.Kill()
	action()
	require.NoError(s.T, s.clickHouse.Start(s.T.Context()))
}

// withFullDisk leaves ClickHouse too little disk space while action runs. The host's disk is never filled.
func (s *servers) withFullDisk(stopsServer bool, action func()) {
	if !s.isMounted {
		s.restartClickHouse(func() {
			s.clickHouse.Config = `<storage_configuration><disks><default>
				<keep_free_space_bytes>1000000000000000</keep_free_space_bytes></default></disks></storage_configuration>`
		})
		action()
		s.restartClickHouse(func() { s.clickHouse.Config = "" })
		return
	}
	// ClickHouse rejects writes with 128 MiB free, and is stopped with 32 MiB.
	s.setFreeSpace(128 << 20)
	action()
	if stopsServer {
		s.setFreeSpace(32 << 20)
		ctx, cancel := context.WithTimeout(s.T.Context(), testenv.Timeout)
		defer cancel()
		require.ErrorContains(s.T, s.clickHouse.Wait(ctx), "make room")
		require.ErrorContains(s.T, s.clickHouse.Start(ctx), "make room")
	}
	s.setFreeSpace(diskSize)
	if stopsServer {
		require.NoError(s.T, s.clickHouse.Start(s.T.Context()))
	}
}

// setFreeSpace resizes ClickHouse's tmpfs so that freeBytes are free.
func (s *servers) setFreeSpace(freeBytes int) {
	var disk syscall.Statfs_t
	require.NoError(s.T, syscall.Statfs(s.dataDirectory, &disk))
	size := int(disk.Blocks-disk.Bfree)*int(disk.Bsize) + freeBytes
	require.NoError(s.T, exec.Command("mount", "-o", fmt.Sprint("remount,size=", size), s.dataDirectory).Run())
}

// corruptFunc applies to a data file the effect that a power loss can have before fsync.
type corruptFunc func(path string) error

func removePart(path string) error   { return os.RemoveAll(filepath.Dir(path)) }
func truncateFile(path string) error { return os.Truncate(path, 0) }

// zeroFile keeps the file's size, so ClickHouse detects the corruption only when it reads the file.
func zeroFile(path string) error {
	file, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, make([]byte, file.Size()), 0o600)
}

// simulatePowerLoss kills ClickHouse and corrupts the parts of chunk, the only table that is not synced.
func (s *servers) simulatePowerLoss(corrupt corruptFunc) {
	directories, err := s.SelectStrings(s.T.Context(), "select data_paths[1] from system.tables where database = 'muster' and name = 'chunk'", nil)
	require.NoError(s.T, err)
	s.restartClickHouse(func() {
		files, err := fs.Glob(os.DirFS(directories[0]), "all_*/data.bin")
		require.NoError(s.T, err)
		for _, file := range files {
			require.NoError(s.T, corrupt(filepath.Join(directories[0], file)))
		}
	})
}

// queryClickHouse returns the single column of a query, as text.
func (s *servers) queryClickHouse(t require.TestingT, query string) []string {
	lines, err := s.SelectStrings(s.T.Context(), "select toString(*) from ("+query+")", nil)
	require.NoError(t, err, query)
	return lines
}

// queryPostgres returns the rows of a query, as text.
func (s *servers) queryPostgres(t require.TestingT, query string) []string {
	rows, _ := s.PG.Query(s.T.Context(), "select found::text from ("+query+") found")
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err, query)
	return texts
}

// runSchedule submits a schedule's tasks now, and waits for them.
func (s *servers) runSchedule(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, testenv.Timeout)
	defer cancel()
	_, err := client.Run(ctx, s.PG, "select tq.submit(type, tasks) from tq.schedule where name = $1", name)
	return err
}
