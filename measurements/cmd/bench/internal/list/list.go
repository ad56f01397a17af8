// Package list times `muster list put` of a file of hashed phones, with its
// report of matches, beside one ClickHouse statement that hashes every client's phone.
//
// The statements find the list in a table already, and contacts that need no
// normalising. The first hashes only the spelling that the list happens to have;
// the second hashes all that Muster looks for. Muster's time includes starting
// the command, reading the file and syncing it.
package list

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// The values of the flags.
var (
	clientCount int
	hashCount   int
	roundCount  int
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&clientCount, "clients", 10_000_000, "number of clients")
	flags.IntVar(&hashCount, "hashes", 1_000_000, "number of hashes in the list, of which half match a client")
	flags.IntVar(&roundCount, "rounds", 5, "samples per measurement")
	return func(ctx context.Context) error { return options.Run(ctx, run) }
}

const (
	oneSpelling   = "SHA256(phone) in bank.hashes"
	everySpelling = oneSpelling + " or SHA256(substring(phone, 2)) in bank.hashes or SHA256(email) in bank.hashes"
)

func run(ctx context.Context, e *environment.Environment) error {
	directory, err := os.MkdirTemp("", "muster-bench-list")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	bank := dataset.Bank{Database: "bank", Clients: clientCount, LastMonth: time.Now()}
	if err := errors.Join(e.PrepareSources(ctx, bank), e.RestartRunner(ctx, 0)); err != nil {
		return err
	}
	if _, _, err := timeCommand(e, "source", "contacts", "clients", "--phone", "phone", "--email", "email", "--country", "RU"); err != nil {
		return err
	}
	_, indexingTime, err := timeCommand(e, "index", "clients")
	if err != nil {
		return err
	}

	var musterTimes []time.Duration
	baselineTimes := map[string][]time.Duration{}
	path := filepath.Join(directory, "hashes.csv")
	for round := range roundCount {
		if err := writeList(ctx, e, path, round); err != nil {
			return err
		}
		var expected int64
		for _, condition := range []string{everySpelling, oneSpelling} {
			started := time.Now()
			expected, err = e.QueryCount(ctx, "select count() from bank.clients where "+condition+" settings use_query_condition_cache = 0")
			if baselineTimes[condition] = append(baselineTimes[condition], time.Since(started)); err != nil {
				return err
			}
		}
		report, elapsed, err := timeCommand(e, "list", "put", "partner", path)
		if musterTimes = append(musterTimes, elapsed); err != nil {
			return err
		} else if !strings.Contains(report, fmt.Sprintf(" %d matched", expected)) {
			return fmt.Errorf("ClickHouse matched %d, but Muster reported: %s", expected, report)
		}
	}
	if err := e.RestartRunner(ctx, 0); err != nil {
		return err
	}
	_, coldTime, err := timeCommand(e, "list", "put", "partner", path)
	if err != nil {
		return err
	}

	baseline := timing.Median(baselineTimes[oneSpelling])
	fmt.Printf("%d hashes against %d clients; `muster index` took %.1f s.\n\n", hashCount, clientCount, indexingTime.Seconds())
	fmt.Print("| Way | Time | Speed-up |\n|---|---|---|\n")
	printRow := func(title string, elapsed time.Duration) {
		fmt.Printf("| %s | %d ms | %.1f |\n", title, elapsed.Milliseconds(), baseline.Seconds()/elapsed.Seconds())
	}
	printRow("One ClickHouse statement, one spelling", baseline)
	printRow("One ClickHouse statement, every spelling", timing.Median(baselineTimes[everySpelling]))
	printRow("`muster list put`", timing.Median(musterTimes))
	printRow("The same, on a runner that has just started", coldTime)
	return nil
}

// writeList saves a list that no earlier round had, as a file and as the table bank.hashes.
func writeList(ctx context.Context, e *environment.Environment, path string, round int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	out, step := bufio.NewWriter(file), max(2*clientCount/hashCount, 1)
	for i := range hashCount {
		fmt.Fprintf(out, "%x\n", sha256.Sum256(fmt.Appendf(nil, "+79%d", 100_000_000+i*step+round)))
	}
	return errors.Join(out.Flush(), file.Sync(), e.Exec(ctx, fmt.Sprintf(`create or replace table bank.hashes engine = Memory as
		select SHA256(concat('+79', toString(100000000 + number * %d + %d))) as hash from numbers(%d)`, step, round, hashCount), nil))
}

func timeCommand(e *environment.Environment, args ...string) (string, time.Duration, error) {
	started := time.Now()
	output, err := e.RunMuster(args...)
	return output, time.Since(started), err
}
