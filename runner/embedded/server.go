package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// stopTimeout bounds the wait for a server to exit.
	stopTimeout = time.Minute
	// startTimeout bounds the wait for a server to accept queries, crash recovery included.
	startTimeout = 5 * time.Minute
)

// A server is what Postgres and ClickHouse have in common. Its methods must
// not be called concurrently.
type server struct {
	name         string
	dir          string
	credentials  credentials
	stopSignal   syscall.Signal
	orphanSignal string
	process      *process // nil until the first start
}

// prepareDirectory loads or creates the server's directory, its password and portCount ports that are not in excludedPorts.
// It rotates the log, and keeps that of one earlier run.
func (s *server) prepareDirectory(dir string, portCount int, excludedPorts []int) (err error) {
	if s.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if s.credentials, err = loadCredentials(s.dir, portCount, excludedPorts); err != nil {
		return err
	}
	if err := os.Rename(s.logPath(), s.logPath()+".old"); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Stop shuts the server down and waits for it to exit. It does nothing if the server is not running.
func (s *server) Stop() {
	if s.process != nil {
		s.process.terminate(s.stopSignal)
	}
}

// Kill sends SIGKILL to the server and waits for it to exit.
func (s *server) Kill() {
	if s.process != nil {
		s.process.terminate(syscall.SIGKILL)
	}
}

// Wait returns nil when ctx ends, or an error as soon as the server exits.
func (s *server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.process.exited:
		return s.newExitError()
	}
}

func (s *server) dataDir() string { return filepath.Join(s.dir, "data") }
func (s *server) logPath() string { return filepath.Join(s.dir, "server.log") }

// launchProcess starts cmd with its output in the log and dataDirectory as its file descriptor 3.
//
// The child and its descendants hold a lock on dataDirectory through that descriptor, so a start waits until the last
// process of a killed server has exited.
func (s *server) launchProcess(ctx context.Context, cmd *exec.Cmd, dataDirectory string) error {
	lock, err := s.lockDataDirectory(ctx, dataDirectory)
	if err != nil {
		return err
	}
	defer lock.Close()
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{lock}
	started, err := startProcess(cmd, s.orphanSignal)
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	s.process = started
	return nil
}

// lockDataDirectory waits until no process of an earlier launch holds the lock on dataDirectory. Closing the result releases it.
func (s *server) lockDataDirectory(ctx context.Context, dataDirectory string) (*os.File, error) {
	directory, err := os.Open(dataDirectory)
	if err != nil {
		return nil, err
	}
	err = retryUntilSuccess(ctx, stopTimeout, func(context.Context) error {
		return syscall.Flock(int(directory.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("wait for an earlier %s to unlock %s: %w", s.name, dataDirectory, err), directory.Close())
	}
	return directory, nil
}

// waitUntilReady returns once ping succeeds. If the process exits, ctx ends or startTimeout passes, it stops the server and
// fails.
func (s *server) waitUntilReady(ctx context.Context, ping func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := retryUntilSuccess(ctx, startTimeout, func(ctx context.Context) error {
		select {
		case <-s.process.exited:
			cancel(s.newExitError())
			return ctx.Err()
		default:
			return ping(ctx)
		}
	})
	if err != nil {
		s.Stop()
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	return nil
}

// newExitError returns an error with the exit status of the process and the last 8 lines of the log.
func (s *server) newExitError() error {
	if killCause := s.process.killCause.Load(); killCause != nil {
		return fmt.Errorf("%s was stopped: %w", s.name, *killCause)
	}
	log, _ := os.ReadFile(s.logPath()) // the error is still useful without the log
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return fmt.Errorf("%s ended (%s); %s ends with:\n%s",
		s.name, s.process.cmd.ProcessState, s.logPath(), strings.Join(lines[max(0, len(lines)-8):], "\n"))
}

// retryUntilSuccess calls operation every 20 ms until it succeeds, ctx ends or the timeout passes.
func retryUntilSuccess(ctx context.Context, timeout time.Duration, operation func(context.Context) error) error {
	for deadline := time.Now().Add(timeout); ; {
		attemptContext, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := operation(attemptContext)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("timed out after %s", timeout), err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
