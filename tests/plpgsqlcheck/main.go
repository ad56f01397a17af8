// Command plpgsqlcheck installs Muster's schemas in a temporary Postgres and
// runs plpgsql_check over them. It fails on any finding, warnings included.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/sql"
)

//go:embed check.sql
var checkQuery string

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("plpgsql_check: no findings")
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "muster-lint-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := embedded.NewPostgres(dir)
	if err != nil {
		return err
	}
	if err := server.Start(ctx); err != nil {
		return err
	}
	defer server.Stop()
	conn, err := pgx.Connect(ctx, server.DSN())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return checkSchemas(ctx, conn)
}

func checkSchemas(ctx context.Context, conn *pgx.Conn) error {
	if err := sql.Migrate(ctx, conn); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, "create extension plpgsql_check"); err != nil {
		return err
	}
	rows, _ := conn.Query(ctx, checkQuery) // CollectRows returns the error
	findings, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(findings) == 0 {
		return err
	}
	return errors.New(strings.Join(findings, "\n"))
}
