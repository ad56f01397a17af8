package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/runner/internal/installation"
)

type demoCmd struct {
	Clients int        `default:"200000" help:"How many clients the bank has. Each makes ten transactions a year, on average."`
	Dir     string     `type:"path" help:"Directory for the demo's own servers (default: ~/.local/share/muster-demo)."`
	Runner  runOptions `embed:""`
}

// exampleRules are the rules that the demo counts. The second is also suggested for psql.
var exampleRules = []struct{ title, rule string }{
	{"Everybody", `{"everybody": true}`},
	{"Spent over 5,000 in three months, and bought in restaurants", `{"all": [
    {"source": "transactions", "during": {"previous": "3 months"}, "having": {"sum": "amount", "gt": 5000}},
    {"source": "transactions", "during": {"previous": "3 months"}, "where": {"mcc": {"in": [5812, 5814]}}}]}`},
	{"Aged 25 to 39 in Kazan, and bought nothing last month", `{"all": [
    {"source": "clients", "where": {"region": "Kazan", "age": {"gte": 25, "lt": 40}}},
    {"not": {"source": "transactions", "during": {"previous": "1 month"}}}]}`},
	{"Active in at least 4 of the last 6 months", `{"source": "transactions", "during": {"previous": "6 months"},
    "having": {"count": "*", "gte": 1}, "each": "month", "at_least": 4}`},
	{"Booked a flight, then a hotel within a week", `{"source": "transactions",
    "sequence": [{"mcc": 4511}, {"mcc": 7011}], "within": "7 days"}`},
}

// Run uses servers of its own, so that it never mixes generated clients with real ones.
func (c *demoCmd) Run(ctx context.Context) error {
	if c.Clients < 1 {
		return fmt.Errorf("--clients must be at least 1, not %d", c.Clients)
	}
	if c.Dir == "" {
		dir, err := installation.GetDefaultDirectory()
		if err != nil {
			return err
		}
		c.Dir = dir + "-demo"
	}
	return withEmbedded(ctx, c.Dir, nil, func(ctx context.Context, servers *Servers, embedded installation.Embedded) error {
		store, err := servers.OpenStore(ctx)
		if err != nil {
			return err
		}
		steps := progressbar.NewOptions(dataset.Steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionClearOnFinish(),
			progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))))
		fmt.Fprintf(os.Stderr, "Generating a bank of %s and a year of their transactions.\n", english.Plural(c.Clients, "client", ""))
		bank := dataset.Bank{Database: "bank", Clients: c.Clients, Transactions: 10 * c.Clients, LastMonth: time.Now().UTC().AddDate(0, 0, -time.Now().UTC().Day())}
		if err := bank.Generate(ctx, store, func() { _ = steps.Add(1) }); err != nil {
			return err
		}

		c.Runner.IndexDir = cmp.Or(c.Runner.IndexDir, embedded.IndexDirectory)
		group, ctx := errgroup.WithContext(ctx)
		ctx, stop := context.WithCancel(ctx)
		group.Go(func() error { return runServer(ctx, servers, c.Runner, nil) })
		group.Go(func() error {
			defer stop()
			if err := runExamples(ctx, servers, store.PG); err != nil {
				return err
			}
			fmt.Printf("To continue in psql, start the demo's servers and connect from another shell:\n\n"+
				"  %s up --dir %q\n\n  set -a; . %q; set +a\n  psql \"$%s\"\n  call audience.count('%s');\n",
				os.Args[0], c.Dir, embedded.EnvFilePath, installation.PostgresVariable, exampleRules[1].rule)
			return nil
		})
		return group.Wait()
	})
}

func runExamples(ctx context.Context, servers *Servers, pool *pgxpool.Pool) error {
	for _, source := range []string{"clients", "transactions"} {
		fmt.Fprintf(os.Stderr, "Indexing %s.\n", source)
		if err := (&indexCmd{Name: source}).Run(ctx, servers); err != nil {
			return err
		}
	}
	fmt.Println()
	for _, example := range exampleRules {
		var size int64
		started, stopProgress := time.Now(), startProgressDisplay(ctx, pool)
		err := pool.QueryRow(ctx, "call audience.count($1)", example.rule).Scan(&size)
		if stopProgress(); err != nil {
			return err
		}
		fmt.Printf("%s\n  %s\n  => %s in %s\n\n",
			example.title, example.rule, english.Plural(int(size), "client", ""), time.Since(started).Round(100*time.Microsecond))
	}
	return nil
}
