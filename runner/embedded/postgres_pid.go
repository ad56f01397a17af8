package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// removeStalePIDFile removes postmaster.pid unless it names a Postgres that was started manually on the same data.
// After a power failure the file may be empty, or its process id may have been reused, and Postgres refuses to start with either.
func (p *Postgres) removeStalePIDFile(ctx context.Context) error {
	lock, err := p.lockDataDirectory(ctx, p.dataDir())
	if err != nil {
		return err
	}
	defer lock.Close()
	path := filepath.Join(p.dataDir(), "postmaster.pid")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	firstLine, _, _ := strings.Cut(string(content), "\n")
	// The id is negative in single-user mode.
	if pid, err := strconv.Atoi(strings.TrimPrefix(firstLine, "-")); err == nil && mayUseDataDirectory(ctx, pid, lock) {
		return fmt.Errorf("%s names the running Postgres process %d, which Muster did not start: stop it first", path, pid)
	}
	return os.Remove(path)
}

// mayUseDataDirectory reports whether process pid is a Postgres whose working directory is directory, or is unknown.
func mayUseDataDirectory(ctx context.Context, pid int, directory *os.File) bool {
	command, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	if err != nil { // The process does not exist, or the system has no /proc.
		command, _ = exec.CommandContext(ctx, "ps", "-o", "comm=", "-p", strconv.Itoa(pid)).Output()
	}
	if name := string(command); !strings.Contains(name, "postgres") && !strings.Contains(name, "postmaster") {
		return false
	}
	workingDirectory, err := os.Stat(fmt.Sprintf("/proc/%d/cwd", pid))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) || runtime.GOOS != "linux" // On Linux a zombie has no working directory.
	}
	dataDirectory, err := directory.Stat()
	return err != nil || os.SameFile(workingDirectory, dataDirectory)
}
