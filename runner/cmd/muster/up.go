package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"

	"github.com/muster-engine/muster/runner/internal/installation"
)

type upCmd struct {
	Dir      string      `type:"path" help:"Directory for the data and the env file (default: ~/.local/share/muster)."`
	NoRunner bool        `help:"Run only the servers."`
	Runner   runOptions  `embed:""`
	HTTP     httpOptions `embed:""`
}

func (c *upCmd) Run(ctx context.Context) error {
	if c.NoRunner {
		c.HTTP.Listen = httpOff
	}
	listener, err := c.HTTP.openListener()
	if err != nil {
		return err
	}
	return withEmbedded(ctx, c.Dir, listener, func(ctx context.Context, servers *Servers, embedded installation.Embedded) error {
		fmt.Fprintf(os.Stderr, "Muster is up; Ctrl-C stops it. To connect from another shell:\n\n"+
			"  set -a; . %q; set +a\n  psql \"$%s\"\n\n", embedded.EnvFilePath, installation.PostgresVariable)
		if c.NoRunner {
			<-ctx.Done()
			return nil
		}
		if listener != nil {
			// A browser does not send the fragment, so the token reaches no access log.
			fmt.Fprintf(os.Stderr, "This link signs you in to the console:\n\n  %s/#token=%s\n\n", getLocalURL(listener), embedded.Token)
		}
		c.Runner.IndexDir = cmp.Or(c.Runner.IndexDir, embedded.IndexDirectory)
		return runServer(ctx, servers, c.Runner, listener)
	})
}

// withEmbedded is [installation.RunEmbedded] for a command that serves HTTP on listener, which may be nil.
func withEmbedded(
	ctx context.Context, directory string, listener net.Listener, use func(context.Context, *Servers, installation.Embedded) error,
) error {
	var httpURL string
	if listener != nil {
		httpURL = getLocalURL(listener)
	}
	return installation.RunEmbedded(ctx, directory, httpURL, func(ctx context.Context, embedded installation.Embedded) error {
		servers := &Servers{Postgres: embedded.Postgres, ClickHouse: embedded.ClickHouse}
		defer servers.Close()
		return use(ctx, servers, embedded)
	})
}
