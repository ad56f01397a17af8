// Package embedded_test tests the embedded servers, mostly through the real binary.
package embedded_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/joho/godotenv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// upProcess is a running `muster up`.
type upProcess struct {
	directory string
	env       map[string]string
	cmd       *exec.Cmd
	output    bytes.Buffer // must not be read until exited is closed
	exited    chan struct{}
}

// startUp starts `muster up` on directory and waits until it is ready.
func startUp(t *testing.T, directory string, flags ...string) *upProcess {
	t.Helper()
	cmd := testenv.NewCommand(t, nil, append([]string{"up", "--dir", directory}, flags...)...)
	cmd.Cancel = nil // startProcess stops it with SIGTERM
	return startProcess(t, directory, cmd)
}

func startProcess(t *testing.T, directory string, cmd *exec.Cmd) *upProcess {
	t.Helper()
	process := &upProcess{directory: directory, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &process.output, &process.output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // tests read the exit code
		close(process.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited
		<-process.exited
	})

	testenv.WaitUntil(t, func(c *assert.CollectT) {
		var err error
		process.env, err = godotenv.Read(embedded.GetEnvFilePath(directory))
		assert.True(c, err == nil || process.hasExited(), "muster up is not ready: %v", err)
	})
	if process.hasExited() {
		t.Fatalf("muster up exited: %s", &process.output)
	}
	return process
}

func (process *upProcess) hasExited() bool {
	select {
	case <-process.exited:
		return true
	default:
		return false
	}
}

// signalAndWait signals the whole process group, as a terminal does, and returns the exit code.
func (process *upProcess) signalAndWait(t *testing.T, sig syscall.Signal) int {
	t.Helper()
	require.NoError(t, syscall.Kill(-process.cmd.Process.Pid, sig))
	return process.waitForExit(t)
}

func (process *upProcess) waitForExit(t *testing.T) int {
	t.Helper()
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.True(c, process.hasExited(), "muster up has not exited") })
	return process.cmd.ProcessState.ExitCode()
}

// areServersStopped reports whether the env file is deleted and both servers have exited.
// It tests the lock that each server holds on its data directory, which a zombie process has released.
func (process *upProcess) areServersStopped() bool {
	for _, server := range []string{"postgres", "clickhouse"} {
		data, err := os.Open(filepath.Join(process.directory, server, "data"))
		if err != nil {
			return false
		}
		err = syscall.Flock(int(data.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		data.Close()
		if err != nil {
			return false
		}
	}
	_, err := os.Stat(embedded.GetEnvFilePath(process.directory))
	return os.IsNotExist(err)
}

// readPIDs returns the servers' process ids, from their own pid files.
func (process *upProcess) readPIDs(t *testing.T) (postgres, clickHouse int) {
	t.Helper()
	readFirstNumber := func(path string) int {
		text, err := os.ReadFile(filepath.Join(process.directory, path))
		require.NoError(t, err)
		pid, err := strconv.Atoi(string(regexp.MustCompile(`\d+`).Find(text)))
		require.NoError(t, err)
		return pid
	}
	return readFirstNumber("postgres/data/postmaster.pid"), readFirstNumber("clickhouse/data/status")
}

// queryPostgres runs statements and returns the first value of the last one's result, if any.
func queryPostgres(t *testing.T, dsn, statements string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), statements).ReadAll()
	require.NoError(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

// queryClickHouse runs statements over HTTP and returns the last one's output.
func queryClickHouse(t *testing.T, url string, statements ...string) (output string) {
	t.Helper()
	for _, statement := range statements {
		var status int
		status, output = postStatement(t, url, statement)
		require.Equal(t, http.StatusOK, status, output)
	}
	return output
}

func postStatement(t *testing.T, url, statement string) (status int, output string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(statement))
	require.NoError(t, err)
	request.Close = true // the server may be restarted before the next one
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, strings.TrimSpace(string(body))
}
