// Command example uses the task queue alone: two tasks count words, and a third
// adds up their counts. It installs schema tq in the database that DATABASE_URL names.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql"
)

func main() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	exitOnError(err)
	exitOnError(pool.AcquireFunc(ctx, func(c *pgxpool.Conn) error { return sql.MigrateQueue(ctx, c.Conn()) }))

	r := runner.New(pool, runner.Config{})
	runner.Handle(r, "count", func(_ context.Context, _ *runner.Task, text string) (int, error) {
		return len(strings.Fields(text)), nil
	})
	runner.Handle(r, "add", func(_ context.Context, task *runner.Task, _ struct{}) (int, error) {
		total := 0
		for parent := range task.Inputs {
			count, err := runner.Input[int](task, parent)
			if err != nil {
				return 0, err
			}
			total += count
		}
		return total, nil
	})
	go func() { exitOnError(r.Run(ctx)) }()

	id, err := runner.Submit(ctx, pool, runner.Process{Type: "words", Tasks: []runner.Spec{
		{Name: "a", Type: "count", Params: "all present"},
		{Name: "b", Type: "count", Params: "and accounted for"},
		{Name: "total", Type: "add", After: []string{"a", "b"}},
	}})
	exitOnError(err)
	exitOnError(runner.Wait(ctx, pool, id))
	total, err := runner.Result[int](ctx, pool, id, "total")
	exitOnError(err)
	fmt.Println(total)
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
