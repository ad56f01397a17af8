// Package environment runs a benchmark on an installation of its own: embedded servers from package testenv, a dataset and a runner.
package environment

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// maxConnections is the size of the benchmark's pool of Postgres connections, and of its in-process runner's.
const maxConnections = 16

// Options configure an [Environment].
type Options struct {
	// Directory holds the servers' data and the index. If it is empty, a temporary directory is used.
	Directory string
	// KeepsInstallation keeps the sources, dictionary and index of an earlier run in Directory. Otherwise only the dataset is kept.
	KeepsInstallation bool

	// binaryPath is the flag -muster, or nil for a benchmark that does not run the binary.
	binaryPath *string
}

// DefineFlags adds the flag -dir to flags.
func DefineFlags(flags *flag.FlagSet) *Options {
	options := &Options{}
	flags.StringVar(&options.Directory, "dir", "", "keep the servers' data in this directory, and reuse it if the dataset's parameters match")
	return options
}

// DefineBinaryFlag adds the flag -muster to flags, for a benchmark that runs the binary.
func (o *Options) DefineBinaryFlag(flags *flag.FlagSet) {
	o.binaryPath = flags.String("muster", "", "path of the binary to time (default: build it from this checkout)")
}

// Environment is a migrated installation. Its Store is the benchmark's own connections, which no runner shares.
type Environment struct {
	*testenv.DedicatedServers

	directory, binaryPath string
	stopRunner            func() error
}

// Run starts the servers, calls benchmark, and stops them.
func (o *Options) Run(ctx context.Context, benchmark func(context.Context, *Environment) error) (err error) {
	e := &Environment{directory: o.Directory, stopRunner: func() error { return nil }}
	if e.directory == "" {
		if e.directory, err = os.MkdirTemp("", "muster-bench"); err != nil {
			return err
		}
		defer os.RemoveAll(e.directory)
	}
	if e.DedicatedServers, err = testenv.StartDedicatedServers(ctx, e.directory, maxConnections); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.StopRunner(), e.Stop()) }()

	if o.binaryPath != nil {
		if e.binaryPath = *o.binaryPath; e.binaryPath == "" {
			if e.binaryPath, err = testenv.BuildBinary(e.directory); err != nil {
				return err
			}
		}
	}
	isReusable := false
	if o.KeepsInstallation {
		if isReusable, err = e.hasCurrentSchema(ctx); err != nil {
			return err
		}
	}
	if isReusable {
		err = e.Migrate(ctx)
	} else {
		err = e.reset(ctx)
	}
	if err != nil {
		return err
	}
	return benchmark(ctx, e)
}

// reset replaces the installation with an empty one. No runner may be running.
func (e *Environment) reset(ctx context.Context) error {
	return errors.Join(os.RemoveAll(e.indexDirectory()), e.Reinstall(ctx))
}

func (e *Environment) indexDirectory() string { return filepath.Join(e.directory, "index") }

// RestartRunner replaces the in-process runner, if there is one, with one that has the same index directory, empty caches
// and new connections. It returns once that has run an empty task. memoryBytes is the worker's budget, or 0 for the default.
func (e *Environment) RestartRunner(ctx context.Context, memoryBytes int64) error {
	if err := e.StopRunner(); err != nil {
		return err
	}
	debug.FreeOSMemory()
	stop, err := e.LaunchRunner(server.Options{Worker: bitmapworker.Options{Memory: memoryBytes, IndexDirectory: e.indexDirectory()}})
	if err != nil {
		return err
	}
	e.stopRunner = stop
	_, err = client.Run(ctx, e.PG, "select tq.submit('ping', jsonb_build_array(audience.build_task('ping', 'audience.snapshot', '{}')))")
	return err
}

// StopRunner drains the in-process runner, if there is one.
func (e *Environment) StopRunner() error { return e.stopRunner() }

// CreateSource stores the result of a ClickHouse query as a table, and registers that as a source with the client column id.
func (e *Environment) CreateSource(ctx context.Context, name, query string) error {
	if err := e.Exec(ctx, "create table "+e.Table(name)+" engine = MergeTree order by id as "+query, nil); err != nil {
		return err
	}
	return source.Register(ctx, e.Store, e.PG, source.Spec{Name: name, Database: e.Database, Table: name, Client: "id"})
}

// QueryCount returns the single UInt64 of a ClickHouse query.
func (e *Environment) QueryCount(ctx context.Context, query string) (int64, error) {
	var count uint64
	err := e.CH.QueryRow(ctx, query).Scan(&count)
	return int64(count), err
}

// WaitForProcess waits until a process has completed, and returns an error if it ends in any other state.
func (e *Environment) WaitForProcess(ctx context.Context, processID int64) error {
	_, err := e.PG.Exec(ctx, "call tq.wait($1, '24 hours')", processID)
	return err
}
