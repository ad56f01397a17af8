// Package embedded runs Postgres and ClickHouse as child processes, so that Muster works on a machine where neither is set
// up.
//
// Both listen on loopback only and require generated passwords. Each stores its data, log, password and ports in its own
// directory, and exits when the program that started it does, even after SIGKILL (see guard.go).
//
// [Start] runs both under one directory. [NewPostgres] and [NewClickHouse] return a single server, which can be stopped,
// killed and restarted on the same ports.
//
// Postgres is run from the machine's own binaries. ClickHouse is the shared library of the chDB project, loaded by a second
// process of the running program, which must therefore call [RunIfChild] before anything else.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"
)

// Servers is a running pair of servers.
type Servers struct {
	Postgres   *Postgres
	ClickHouse *ClickHouse

	dir      string
	lock     *flock.Flock
	envGuard *guard
}

// GetEnvFilePath returns the path of the file that [Servers.WriteEnv] writes for the servers in dir.
func GetEnvFilePath(dir string) string { return filepath.Join(dir, "env") }

// Start runs both servers on the data in dir, which it creates if necessary, and returns once they accept queries. It fails
// if another process has locked dir.
func Start(ctx context.Context, dir string) (*Servers, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Servers{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("%s is in use: another muster is already running its servers", dir)
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Servers) start(ctx context.Context) (err error) {
	if err := s.removeEnvFile(); err != nil { // left behind by a power failure
		return err
	}
	if s.envGuard, err = startGuard(`read _; rm -f -- "$0"`, GetEnvFilePath(s.dir)); err != nil {
		return err
	}
	if s.Postgres, err = NewPostgres(filepath.Join(s.dir, "postgres")); err != nil {
		return err
	}
	// Postgres is not listening yet, so its port must be excluded explicitly.
	if s.ClickHouse, err = newClickHouse(filepath.Join(s.dir, "clickhouse"), s.Postgres.credentials.Ports); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Postgres.Start(ctx) })
	group.Go(func() error { return s.ClickHouse.Start(ctx) })
	return group.Wait()
}

// WriteEnv writes the file that tells other programs where the servers are.
// Only its owner can read it, and it lasts only as long as the servers do.
func (s *Servers) WriteEnv(text []byte) error {
	return renameio.WriteFile(GetEnvFilePath(s.dir), text, 0o600)
}

func (s *Servers) removeEnvFile() error {
	if err := os.Remove(GetEnvFilePath(s.dir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Wait returns nil when ctx ends, or an error as soon as either server exits.
func (s *Servers) Wait(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Postgres.Wait(ctx) })
	group.Go(func() error { return s.ClickHouse.Wait(ctx) })
	return group.Wait()
}

// Stop removes the env file, stops both servers and unlocks the directory. The data is kept.
func (s *Servers) Stop() error {
	err := s.removeEnvFile()
	if s.envGuard != nil {
		s.envGuard.cancel()
	}
	if s.ClickHouse != nil {
		s.ClickHouse.Stop()
	}
	if s.Postgres != nil {
		s.Postgres.Stop()
	}
	return errors.Join(err, s.lock.Unlock())
}
