package runner

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/sql"
)

// Config holds a runner's options. The zero value is ready for use.
type Config struct {
	// Name is the prefix of the runner's name in tq.runner and tq.task. A random suffix makes that unique. The default is
	// the host name and the process id.
	Name string

	// Concurrency is the maximum number of concurrent handlers. The default is 100. The queues' own limits apply in
	// addition, across all runners.
	Concurrency int

	// Lease is how long a claim stays valid without a heartbeat. The runner sends one every Lease/3. The default is 30
	// seconds.
	Lease time.Duration

	// PollInterval is how often the runner tries to claim without a notification, which is how it finds delayed tasks and
	// retries. The default is 1 second.
	PollInterval time.Duration

	// DrainTimeout is how long handlers may continue after Run's context has ended. Then they are cancelled and their tasks
	// are released. The default is 20 seconds.
	DrainTimeout time.Duration

	// ListenPool supplies the connection for LISTEN. Set it to one that reaches
	// Postgres directly if the main pool goes through a pooler. Otherwise the
	// runner polls ten times a second there. The default is the main pool.
	ListenPool *pgxpool.Pool

	// CheckSchema is called on connecting and at each renewal of the leases. If it
	// returns a [*sql.VersionError], Run returns that. The default is [sql.CheckQueue].
	CheckSchema func(context.Context, sql.Querier) error

	// SkipChores leaves the watchdog, schedules and retention to other runners.
	SkipChores bool

	// Logger receives failed attempts and lost connections. The default is [slog.Default].
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	if c.Name == "" {
		host, _ := os.Hostname() // The name is only a label.
		c.Name = fmt.Sprintf("%s:%d", host, os.Getpid())
	}
	if c.CheckSchema == nil {
		c.CheckSchema = sql.CheckQueue
	}
	c.Concurrency = cmp.Or(c.Concurrency, 100)
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.PollInterval = cmp.Or(c.PollInterval, time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 20*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// getQueryTimeout returns how long a query may take before its connection is treated as lost.
func (c Config) getQueryTimeout() time.Duration { return max(c.Lease, time.Minute) }

func (c Config) validate() error {
	if c.Concurrency < 0 || c.PollInterval < 0 || c.DrainTimeout < 0 || c.Lease < time.Millisecond {
		return fmt.Errorf("runner: Concurrency (%d), Lease (%s), PollInterval (%s) and DrainTimeout (%s) must be positive",
			c.Concurrency, c.Lease, c.PollInterval, c.DrainTimeout)
	}
	return nil
}
