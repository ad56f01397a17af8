// Command bench runs Muster's benchmarks on embedded servers, and prints the results as Markdown.
//
//	go run ./measurements/cmd/bench SUBCOMMAND [FLAGS]
//
// SUBCOMMAND -h lists the flags. Every benchmark checks its results, and fails if they are wrong.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/export"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/feed"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/gather"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/httpcount"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/intake"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/list"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/load"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/refresh"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/surface"
	"github.com/muster-engine/muster/runner/embedded"
)

var subcommands = []struct {
	name, summary string
	// defineFlags adds the subcommand's flags to a set, and returns the function to call once they are parsed.
	defineFlags func(*flag.FlagSet) func(context.Context) error
}{
	{"gather", "Counts, beside the fastest ClickHouse statement for the same rule", gather.DefineFlags},
	{"refresh", "Refreshes, one at a time and a thousand at once", refresh.DefineFlags},
	{"list", "Matching a list of hashed phones", list.DefineFlags},
	{"load", "Loading a file", load.DefineFlags},
	{"events", "Event ingestion over HTTP", intake.DefineFlags},
	{"export", "Exporting ids to files", export.DefineFlags},
	{"feed", "The change feed, to thousands of caches", feed.DefineFlags},
	{"http", "A count over HTTP, beside the same over SQL", httpcount.DefineFlags},
	{"surface", "Every command, routine and route, at two sizes", surface.DefineFlags},
}

func main() {
	embedded.RunIfChild()
	for _, subcommand := range subcommands {
		if len(os.Args) < 2 || os.Args[1] != subcommand.name {
			continue
		}
		flags := flag.NewFlagSet("bench "+subcommand.name, flag.ExitOnError)
		run := subcommand.defineFlags(flags)
		if _ = flags.Parse(os.Args[2:]); flags.NArg() > 0 {
			log.Fatalf("unexpected argument %q", flags.Arg(0))
		}
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err := run(ctx)
		if stop(); err != nil {
			log.Fatal(err)
		}
		return
	}
	fmt.Fprintln(os.Stderr, "Usage: bench SUBCOMMAND [FLAGS]")
	for _, subcommand := range subcommands {
		fmt.Fprintf(os.Stderr, "  %-8s %s\n", subcommand.name, subcommand.summary)
	}
	os.Exit(2)
}
