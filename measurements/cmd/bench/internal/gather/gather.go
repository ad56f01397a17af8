// Package gather times counts beside the fastest hand-written ClickHouse statement for the same rule.
//
// Both run on the same servers, one after the other, and their answers are compared. Muster's time is that of
// `call audience.count` at default settings, from the call to the answer. The runner is in this process.
package gather

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/dustin/go-humanize"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/measurements/internal/timing"
	"github.com/muster-engine/muster/runner/server"
)

type options struct {
	clientCount, rowCount, ruleCount  int
	sampleCount, statementSampleCount int
	memoryMiB                         int64
	seed                              uint64
	loadDuration                      time.Duration
	layout, only, profilePath         string
	hasTextIDs, printsTimeline        bool
}

type benchmark struct {
	*environment.Environment
	*options
	*generator

	// statementConn runs the hand-written statements, with the server's default settings.
	statementConn clickhousego.Conn
	// sectionPattern and rowPattern are the two halves of -only.
	sectionPattern, rowPattern *regexp.Regexp
	// fastestStatement maps a [query.shape] to the index of its fastest statement.
	fastestStatement map[string]int
	// insertedRowCount counts the rows that were appended or upserted, so that each has its own seed.
	insertedRowCount int
}

// sections run in this order: those that modify a table follow those that do not.
var sections = []struct {
	name, heading string
	run           func(*benchmark, context.Context) error
}{
	{"new", "Rules that have never been asked", (*benchmark).runNew},
	{"repeated", "Repeated shapes", (*benchmark).runRepeated},
	{"callers", "Concurrent callers", (*benchmark).runCallers},
	{"restart", "The first gather of a restarted runner", (*benchmark).runRestart},
	{"appends", "Appends", (*benchmark).runAppends},
	{"upserts", "Upserts into a ReplacingMergeTree", (*benchmark).runUpserts},
	{"unindexed", "Rows that are not indexed", (*benchmark).runUnindexed},
	{"rebuild", "During a rebuild of the index", (*benchmark).runRebuild},
}

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	var sectionNames []string
	for _, section := range sections {
		sectionNames = append(sectionNames, section.name)
	}
	o, environmentOptions := &options{}, environment.DefineFlags(flags)
	flags.IntVar(&o.clientCount, "clients", 10_000_000, "number of clients")
	flags.IntVar(&o.rowCount, "rows", 100_000_000, "number of transactions")
	flags.StringVar(&o.layout, "layout", "client",
		"client: sorted by client, monthly partitions, integer ids; time: sorted by time, daily partitions, UUID ids")
	flags.BoolVar(&o.hasTextIDs, "text-ids", false, "use string ids, in either layout")
	flags.Int64Var(&o.memoryMiB, "memory", 2048, "the runner's memory limit, in MiB")
	flags.StringVar(&o.only, "only", "",
		"SECTION[/ROW]: regular expressions that select sections and their rows. Sections: "+strings.Join(sectionNames, ", "))
	flags.IntVar(&o.ruleCount, "rules", 200, "number of rules in section new")
	flags.IntVar(&o.sampleCount, "samples", 7, "counts per row, outside section new")
	flags.IntVar(&o.statementSampleCount, "statement-samples", 3, "statement runs per row, outside section new")
	flags.DurationVar(&o.loadDuration, "duration", 5*time.Second, "duration of each measurement under concurrent load")
	flags.Uint64Var(&o.seed, "seed", 0, "seed of the rules' parameters; 0 picks a random one")
	flags.StringVar(&o.profilePath, "cpuprofile", "", "write a CPU profile of the runner during the sections to this file")
	flags.BoolVar(&o.printsTimeline, "timeline", false, "print when the tasks of each row's last gather were ready, started and finished")
	reindexes := flags.Bool("reindex", false, "with -dir, reuse only the dataset, and build the dictionary and the index again")
	return func(ctx context.Context) error {
		b, err := newBenchmark(o)
		if err != nil {
			return err
		}
		environmentOptions.KeepsInstallation = !*reindexes
		return environmentOptions.Run(ctx, b.run)
	}
}

func newBenchmark(o *options) (b *benchmark, err error) {
	if smallest := min(o.clientCount, o.rowCount, o.ruleCount, o.sampleCount, o.statementSampleCount); smallest < 1 {
		return nil, fmt.Errorf("-clients, -rows, -rules, -samples and -statement-samples must be positive, but one is %d", smallest)
	}
	bank := dataset.Bank{Database: "bank", Clients: o.clientCount, Transactions: o.rowCount, LastMonth: time.Date(2025, 12, 1, 0, 0, 0, 0, time.UTC)}
	switch o.layout {
	case "client":
	case "time":
		bank.IsSortedByTime, bank.IDType = true, dataset.UUIDs
	default:
		return nil, fmt.Errorf("-layout is %q: expected client or time", o.layout)
	}
	if o.hasTextIDs {
		bank.IDType = dataset.TextIDs
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}
	b = &benchmark{options: o, generator: newGenerator(bank, o.seed), fastestStatement: map[string]int{}}
	sectionPattern, rowPattern, _ := strings.Cut(o.only, "/")
	if b.sectionPattern, err = regexp.Compile(sectionPattern); err == nil {
		b.rowPattern, err = regexp.Compile(rowPattern)
	}
	return b, err
}

func (b *benchmark) run(ctx context.Context, e *environment.Environment) (err error) {
	b.Environment = e
	fmt.Printf("%s clients, %s transactions sorted by %s, %s ids, %d MiB, %d cores, %s build, seed %d\n\n",
		humanize.Comma(int64(b.clientCount)), humanize.Comma(int64(b.rowCount)), b.layout, b.bank.IDType,
		b.memoryMiB, runtime.NumCPU(), describeBuild(), b.seed)
	if err := e.PrepareBank(ctx, b.bank); err != nil {
		return err
	}
	connOptions, err := clickhousego.ParseDSN(e.Embedded.ClickHouse.DSN("default"))
	if err != nil {
		return err
	}
	connOptions.MaxOpenConns, connOptions.MaxIdleConns, connOptions.ReadTimeout = callerCount+1, callerCount+1, time.Hour
	if b.statementConn, err = clickhousego.Open(connOptions); err != nil {
		return err
	}
	defer b.statementConn.Close()

	stopSampling := startMemorySampler()
	err = b.prepareIndex(ctx)
	indexingPeak, samplingErr := stopSampling()
	if err := errors.Join(err, samplingErr); err != nil {
		return err
	}
	stopSampling = startMemorySampler()
	err = timing.Profile(b.profilePath, func() error { return b.runSections(ctx) })
	sectionsPeak, samplingErr := stopSampling()
	if err := errors.Join(err, samplingErr); err != nil {
		return err
	}
	fmt.Printf("\nThe runner's peak anonymous memory: %d MiB while indexing and %d MiB afterwards, at most %.2f times the limit.\n",
		indexingPeak>>20, sectionsPeak>>20, float64(max(indexingPeak, sectionsPeak))/float64(b.memoryMiB<<20))
	return nil
}

func (b *benchmark) runSections(ctx context.Context) error {
	for _, section := range sections {
		if !b.sectionPattern.MatchString(section.name) {
			continue
		}
		fmt.Printf("\n## %s\n\n", section.heading)
		// A section has the same rules whichever others are selected.
		b.reseed(section.name)
		if err := section.run(b, ctx); err != nil {
			return fmt.Errorf("section %s: %w", section.name, err)
		}
	}
	return nil
}

// describeBuild returns "SIMD" if the program was built with GOEXPERIMENT=simd, and otherwise "scalar".
func describeBuild() string {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.ContainsFunc(info.Settings, func(setting debug.BuildSetting) bool {
		return setting.Key == "GOEXPERIMENT" && slices.Contains(strings.Split(setting.Value, ","), "simd")
	}) {
		return "SIMD"
	}
	return "scalar"
}

func (b *benchmark) restartRunner(ctx context.Context) error {
	return b.RestartRunner(ctx, server.LimitMemory(b.memoryMiB<<20))
}

// prepareIndex removes what an earlier run left in -dir apart from the index, starts the runner, and indexes the bank.
func (b *benchmark) prepareIndex(ctx context.Context) error {
	// A stored result would answer a rule of the same seed.
	_, err := b.PG.Exec(ctx, "update audience.stored_set set date_retired = tq.now() where key is not null and not durable and date_retired is null")
	if err := errors.Join(err, b.removeTemporarySource(ctx)); err != nil {
		return err
	}
	if err := b.restartRunner(ctx); err != nil {
		return err
	}
	for _, spec := range slices.Backward(b.bank.ListSources()) {
		if err := b.indexSource(ctx, spec); err != nil {
			return err
		}
	}
	// The statements must not pay for a cold page cache either.
	_, err = b.QueryCount(ctx, "select count() from bank.transactions where not ignore(*)")
	return err
}

// indexSource registers a source if it is new, brings its index up to date, and prints the time and the sizes.
func (b *benchmark) indexSource(ctx context.Context, spec source.Spec) error {
	isRegistered, err := b.isRegistered(ctx, spec.Name)
	started, action := time.Now(), "Reusing the index of"
	if err == nil && !isRegistered {
		action, err = "Indexing", source.Register(ctx, b.Store, b.PG, spec)
	}
	if err != nil {
		return err
	}
	if err := b.waitForIndex(ctx, spec.Name); err != nil {
		return err
	}
	elapsed := time.Since(started)

	var indexBytes, tableBytes, rowCount uint64
	err = errors.Join(
		b.PG.QueryRow(ctx, "select bytes from audience.index_progress where source = $1 order by date_updated desc limit 1", spec.Name).Scan(&indexBytes),
		b.statementConn.QueryRow(ctx, "select sum(bytes_on_disk), sum(rows) from system.parts where active and database = ? and table = ?",
			spec.Database, spec.Table).Scan(&tableBytes, &rowCount))
	if err != nil {
		return err
	}
	fmt.Printf("%s %s (%s rows): %.1f s. The index takes %s, %.2f times the table's %s.\n", action, spec.Table, humanize.Comma(int64(rowCount)),
		elapsed.Seconds(), humanize.IBytes(indexBytes), float64(indexBytes)/float64(tableBytes), humanize.IBytes(tableBytes))
	return nil
}

func (b *benchmark) isRegistered(ctx context.Context, sourceName string) (isRegistered bool, err error) {
	err = b.PG.QueryRow(ctx, "select exists (select from audience.source where name = $1)", sourceName).Scan(&isRegistered)
	return isRegistered, err
}

// waitForIndex returns once the runner has no background work left for a source, which would slow a statement down.
func (b *benchmark) waitForIndex(ctx context.Context, sourceName string) error {
	_, err := b.PG.Exec(ctx, "call audience.index($1)", sourceName)
	return err
}
