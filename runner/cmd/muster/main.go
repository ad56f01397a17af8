// Command muster is Muster's only binary: the runner, the embedded servers and the command line.
//
// This package has flags and output only. Each command is a struct whose fields are its flags, parsed by kong, with a Run
// method that calls an SQL function or another package. [cli] lists the commands, [Servers] opens the connections, wait.go
// waits for processes and table.go prints query results.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/muster-engine/muster/runner/embedded"
)

// cli lists the commands. A command's Run method may take a context.Context,
// which ends on SIGINT or SIGTERM, and the *Servers.
type cli struct {
	Servers Servers `embed:""`

	Up      upCmd      `cmd:"" help:"Run embedded Postgres and ClickHouse servers, and a runner."`
	Migrate migrateCmd `cmd:"" help:"Install or upgrade Muster's schemas."`
	Run     runCmd     `cmd:"" help:"Run tasks and serve the HTTP API."`
	Demo    demoCmd    `cmd:"" help:"Generate a small bank and gather a few audiences from it."`

	Doctor    doctorCmd    `cmd:"" help:"Check both servers, and print how to fix each problem."`
	Reconcile reconcileCmd `cmd:"" help:"Make the servers consistent after a restore. Stop the runners first."`

	Source sourceCmd `cmd:"" help:"Manage the tables that rules can name."`
	Load   loadCmd   `cmd:"" help:"Load a CSV, TSV, JSON Lines or Parquet file into a source."`
	Events eventsCmd `cmd:"" help:"Manage the sources that events are sent to."`
	List   listCmd   `cmd:"" help:"Manage lists of client ids, phones, e-mail addresses or hashes."`
	Index  indexCmd  `cmd:"" help:"Bring a source's index up to date. Results are the same without it."`

	Count   countCmd   `cmd:"" help:"Print how many clients meet a rule."`
	Members membersCmd `cmd:"" help:"Print the ids of the clients who meet a rule."`
	Explain explainCmd `cmd:"" help:"Show how a rule is computed."`
	Funnel  funnelCmd  `cmd:"" help:"Count the clients who are left after each step of a sequence."`

	Export      exportCmd      `cmd:"" help:"Write the clients who meet a rule to a file."`
	Destination destinationCmd `cmd:"" help:"Manage where audiences are delivered."`
	Deliver     deliverCmd     `cmd:"" help:"Post the versions that a Kafka destination announces to an HTTP endpoint."`
	Feed        feedCmd        `cmd:"" help:"Manage the change feed."`

	Overlap   overlapCmd   `cmd:"" help:"Count the clients in the intersection of each pair of rules."`
	Breakdown breakdownCmd `cmd:"" help:"Count a rule's clients by the values of a column."`
	Lookup    lookupCmd    `cmd:"" help:"Show whether one client meets a rule, and which of its conditions."`
	Erase     eraseCmd     `cmd:"" help:"Erase clients from all of Muster's data, and exclude them from now on."`

	Token  tokenCmd  `cmd:"" help:"Manage the tokens of the HTTP API."`
	Report reportCmd `cmd:"" help:"Print a report on the task queue."`

	Audience audienceCmd `cmd:"" help:"Define audiences, refresh them and list their versions."`

	Version    versionCmd    `cmd:"" help:"Print the version."`
	Completion completionCmd `cmd:"" help:"Print the code that enables completion in your shell."`
}

func main() {
	embedded.RunIfChild()
	if err := runCommand(); err != nil {
		fmt.Fprintln(os.Stderr, "muster:", formatError(err))
		os.Exit(1)
	}
}

// formatError returns the text of err. For an error of Postgres it omits the severity and the SQLSTATE, and adds the hint.
func formatError(err error) string {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err.Error()
	}
	text := strings.Replace(err.Error(), pgErr.Error(), pgErr.Message, 1)
	if pgErr.Code == "3F000" { // invalid_schema_name
		return text + "\nRun `muster migrate` to install Muster's schemas."
	}
	return strings.TrimSpace(text + "\n" + pgErr.Hint)
}

func runCommand() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the program at once

	var commands cli
	defer commands.Servers.Close()
	parser := kong.Must(&commands,
		kong.Name("muster"),
		kong.Description("Exact audiences from boolean rules, on Postgres and ClickHouse."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if done, err := printCompletions(parser); done || err != nil {
		return err
	}
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return fmt.Errorf("%w (see muster --help)", err)
	}
	return command.Run(&commands.Servers)
}
