package embedded

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

//go:embed postgres.conf
var postgresConf []byte

// Postgres is an embedded Postgres server with one database and its owner, both named muster.
type Postgres struct {
	server
	binDirectory string
	owner        owner
}

// NewPostgres prepares a server with its files in dir and chooses its port. It does not start it.
func NewPostgres(dir string) (*Postgres, error) {
	// SIGINT and SIGQUIT are Postgres's fast and immediate shutdowns.
	p := &Postgres{server: server{name: "Postgres", stopSignal: syscall.SIGINT, orphanSignal: "QUIT"}}
	err := p.prepareDirectory(dir, 1, nil)
	if err != nil {
		return nil, err
	}
	if p.binDirectory, err = FindPostgres(readDataVersion(p.dataDir())); err != nil {
		return nil, err
	}
	if p.owner, err = findOwner(p.dataDir()); err != nil {
		return nil, err
	}
	return p, nil
}

// DSN returns the URL of database muster, with the user and password.
func (p *Postgres) DSN() string {
	return p.credentials.formatURL("postgres", p.credentials.Ports[0], "muster") + "?sslmode=disable"
}

// Start runs the server and returns once it accepts connections. ctx bounds only the start.
func (p *Postgres) Start(ctx context.Context) error {
	dataDirectory := p.dataDir()
	if _, err := os.Stat(dataDirectory); errors.Is(err, fs.ErrNotExist) {
		if err := p.initializeDataDirectory(ctx); err != nil {
			return fmt.Errorf("create a Postgres database: %w", err)
		}
	}
	if err := p.owner.writeFile(dataDirectory, "postgresql.conf", postgresConf); err != nil {
		return err
	}
	if err := p.removeStalePIDFile(ctx); err != nil {
		return err
	}
	cmd := p.newCommand("postgres", dataDirectory, "-h", host, "-p", strconv.Itoa(p.credentials.Ports[0]))
	if err := p.launchProcess(ctx, cmd, dataDirectory); err != nil {
		return err
	}
	return p.waitUntilReady(ctx, p.ping)
}

// initializeDataDirectory runs initdb in a temporary directory and renames that when it is complete, so an interrupted first
// start leaves no partial data directory.
func (p *Postgres) initializeDataDirectory(ctx context.Context) error {
	temporaryDirectory := p.dataDir() + ".new"
	if err := os.RemoveAll(temporaryDirectory); err != nil {
		return err
	}
	if err := p.owner.mkdir(temporaryDirectory); err != nil {
		return err
	}
	initdb := p.newCommand("initdb", temporaryDirectory, "--username="+username, "--encoding=UTF8", "--locale=C",
		"--auth-host=scram-sha-256", "--auth-local=reject", "--no-instructions")
	// Single-user mode takes the password on its input, where no other user can see it.
	createDatabase := p.newCommand("postgres", temporaryDirectory, "--single", "-c", "exit_on_error=on", "postgres")
	createDatabase.Stdin = strings.NewReader(fmt.Sprintf(
		"alter role %s password '%s'\ncreate database muster\n", username, p.credentials.Password))

	for _, step := range []*exec.Cmd{initdb, createDatabase} {
		if err := p.launchProcess(ctx, step, temporaryDirectory); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			p.Stop()
			return context.Cause(ctx)
		case <-p.process.exited:
			if p.process.err != nil {
				return p.newExitError()
			}
		}
	}
	return os.Rename(temporaryDirectory, p.dataDir())
}

// newCommand returns a command for [server.launchProcess] that runs one of Postgres's programs. It removes the PG*
// environment variables, which describe another server.
func (p *Postgres) newCommand(program, dataDirectory string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.binDirectory, program), args...)
	cmd.Dir = "/"
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C", "PGDATA="+p.owner.getChildPath(dataDirectory))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner.credential}
	return cmd
}

func (p *Postgres) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.DSN())
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
