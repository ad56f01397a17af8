package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/internal/installation"
	"github.com/muster-engine/muster/runner/server"
)

type runCmd struct {
	Runner runOptions  `embed:""`
	HTTP   httpOptions `embed:""`

	PostgresListen string `env:"MUSTER_POSTGRES_LISTEN" placeholder:"URL" help:"A direct address of Postgres for LISTEN, if --postgres names a pooler. Without it the runner polls there."`
}

// runOptions are the flags of a runner, for `muster run`, `muster up` and `muster demo`.
type runOptions struct {
	Memory byteSize `env:"MUSTER_MEMORY" default:"2GiB" placeholder:"SIZE" help:"The runner's memory limit (default: ${default})."`

	IndexDir  string   `env:"MUSTER_INDEX_DIR" type:"path" placeholder:"DIR" help:"Where the runner keeps its index (default: ~/.cache/muster/index, or index in the directory of 'muster up' or 'muster demo')."`
	IndexSize byteSize `env:"MUSTER_INDEX_SIZE" default:"20GiB" placeholder:"SIZE" help:"The limit on the disk space of the runner's index (default: ${default})."`

	Lease time.Duration `env:"MUSTER_LEASE" default:"30s" placeholder:"TIME" help:"How long a runner's claims last without a heartbeat (default: ${default})."`

	RequestTime time.Duration `env:"MUSTER_REQUEST_TIME" default:"1m" placeholder:"TIME" help:"The timeout of an HTTP request (default: ${default})."`
}

func (c *runCmd) Run(ctx context.Context, servers *Servers) error {
	if c.PostgresListen != "" {
		listenPool, err := installation.OpenPool(ctx, c.PostgresListen, "MUSTER_POSTGRES_LISTEN")
		if err != nil {
			return err
		}
		defer listenPool.Close()
		servers.listenPool = listenPool
	}
	listener, err := c.HTTP.openListener()
	if err != nil {
		return err
	}
	if listener != nil {
		defer listener.Close()
		slog.Info("serving HTTP", "url", getLocalURL(listener))
	}
	return runServer(ctx, servers, c.Runner, listener)
}

// runServer runs a runner until ctx ends. It serves HTTP too, unless listener is nil.
func runServer(ctx context.Context, servers *Servers, options runOptions, listener net.Listener) error {
	store, err := servers.OpenStore(ctx)
	if err != nil {
		return err
	}
	memory := server.LimitMemory(int64(options.Memory))
	err = server.Run(ctx, store, server.Options{
		Runner:   runner.Config{Lease: options.Lease, ListenPool: servers.listenPool},
		Worker:   bitmapworker.Options{Memory: memory, IndexDirectory: options.IndexDir, IndexSize: int64(options.IndexSize)},
		API:      httpapi.Options{TimeLimit: options.RequestTime},
		Events:   events.Options{Memory: memory / 4},
		Listener: listener,
	})
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil // it was stopped while it was starting
	}
	return err
}

// byteSize is a flag value such as 512MiB.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	const minBytes, maxBytes = 64 << 20, 1 << 50
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size < minBytes || size > maxBytes {
		return fmt.Errorf("%q is not a size such as 2GiB, of at least 64MiB", text)
	}
	*b = byteSize(size)
	return nil
}
