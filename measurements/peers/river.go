package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type riverArgs struct{}

func (riverArgs) Kind() string { return "noop" }

// newRiver sets River up as its own benchmark does: a 2 ms fetch cooldown and 2,000 workers.
func newRiver(ctx context.Context, pool *pgxpool.Pool, work func()) (*river.Client[pgx.Tx], error) {
	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: errorLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	registry := river.NewWorkers()
	river.AddWorker(registry, river.WorkFunc(func(context.Context, *river.Job[riverArgs]) error {
		work()
		return nil
	}))
	return river.NewClient(driver, &river.Config{
		FetchCooldown:     2 * time.Millisecond,
		FetchPollInterval: 20 * time.Millisecond,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workerCount}},
		Workers:           registry,
		Logger:            errorLogger,
	})
}

func newRiverDrain(tasks int) func(context.Context, *pgxpool.Pool) (string, error) {
	return func(ctx context.Context, pool *pgxpool.Pool) (string, error) {
		handled := newCountdown(tasks)
		client, err := newRiver(ctx, pool, handled.decrement)
		if err != nil {
			return "", err
		}
		if _, err := client.InsertManyFast(ctx, slices.Repeat([]river.InsertManyParams{{Args: riverArgs{}}}, tasks)); err != nil {
			return "", err
		}
		defer func() { _ = client.Stop(ctx) }()
		return timeDrain(ctx, pool, func() error { return client.Start(ctx) }, handled,
			"select not exists (select from river_job where state = 'running')")
	}
}

func measureRiverLatency(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	started := make(chan time.Time, 1)
	client, err := newRiver(ctx, pool, func() { started <- time.Now() })
	if err != nil {
		return "", err
	}
	if err := client.Start(ctx); err != nil {
		return "", err
	}
	defer func() { _ = client.Stop(ctx) }()
	return sampleStarts(func() error {
		_, err := client.Insert(ctx, riverArgs{}, nil)
		return err
	}, started)
}
