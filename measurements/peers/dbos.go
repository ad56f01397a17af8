package main

import (
	"context"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A dbosApp runs one-step workflows from a queue that it polls every 2 ms.
type dbosApp struct {
	ctx   dbos.Context
	queue dbos.Queue
	work  func()
}

func (a *dbosApp) workflow(dbos.Context, int) (int, error) {
	a.work()
	return 0, nil
}

func (a *dbosApp) enqueue() error {
	_, err := dbos.RunWorkflow(a.ctx, a.workflow, 0, dbos.WithQueue(a.queue))
	return err
}

func (a *dbosApp) stop() { _ = dbos.Shutdown(a.ctx, 10*time.Second) }

func launchDBOS(ctx context.Context, pool *pgxpool.Pool, work func()) (*dbosApp, error) {
	dbosPool, err := pgxpool.NewWithConfig(ctx, pool.Config()) // DBOS closes it.
	if err != nil {
		return nil, err
	}
	app := &dbosApp{work: work}
	if app.ctx, err = dbos.NewContext(ctx, dbos.Config{AppName: "bench", SystemDBPool: dbosPool, Logger: errorLogger}); err != nil {
		return nil, err
	}
	dbos.RegisterWorkflow(app.ctx, app.workflow)
	if err := dbos.Launch(app.ctx); err != nil {
		return nil, err
	}
	app.queue, err = dbos.RegisterQueue(app.ctx, "bench",
		dbos.WithWorkerConcurrency(workerCount), dbos.WithQueueBasePollingInterval(2*time.Millisecond))
	return app, err
}

// newDBOSDrain blocks the workflows until all are enqueued. Those that
// are blocked are already dequeued, which counts in DBOS's favour.
func newDBOSDrain(tasks int) func(context.Context, *pgxpool.Pool) (string, error) {
	return func(ctx context.Context, pool *pgxpool.Pool) (string, error) {
		handled, released := newCountdown(tasks), make(chan struct{})
		release := func() error { close(released); return nil }
		app, err := launchDBOS(ctx, pool, func() { <-released; handled.decrement() })
		if err != nil {
			return "", err
		}
		defer app.stop()
		for range tasks {
			if err := app.enqueue(); err != nil {
				return "", err
			}
		}
		return timeDrain(ctx, pool, release, handled, "select not exists (select from dbos.workflow_status where status = 'PENDING')")
	}
}

func measureDBOSLatency(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	started := make(chan time.Time, 1)
	app, err := launchDBOS(ctx, pool, func() { started <- time.Now() })
	if err != nil {
		return "", err
	}
	defer app.stop()
	return sampleStarts(app.enqueue, started)
}
