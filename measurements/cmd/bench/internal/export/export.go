// Package export times `muster export` beside ClickHouse writing the same ids from a table.
package export

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// The values of the flags.
var (
	clientCount int
	hasUUIDs    bool
	roundCount  int
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&clientCount, "clients", 10_000_000, "number of clients, of whom a random half is exported")
	flags.BoolVar(&hasUUIDs, "uuids", false, "use UUID ids instead of integers")
	flags.IntVar(&roundCount, "rounds", 9, "samples per measurement")
	return func(ctx context.Context) error { return options.RunWithRunnerProcess(ctx, run) }
}

type benchmark struct {
	*environment.Environment

	runner *environment.RunnerProcess
}

func run(ctx context.Context, e *environment.Environment, runner *environment.RunnerProcess) error {
	return benchmark{e, runner}.measureExports(ctx)
}

const halfRule = `{"source": "clients", "where": {"coin": 1}}`

func (b benchmark) measureExports(ctx context.Context) error {
	if err := b.prepareExport(ctx); err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "muster-bench-export")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)

	fmt.Printf("\n| Half of %d clients | `muster export`, synced, with its checksum |"+
		" ClickHouse over HTTP, synced | ClickHouse to its own disk, not synced |\n|---|---|---|---|\n", clientCount)
	for _, format := range [][2]string{{"csv", "CSVWithNames"}, {"csv.gz", "CSVWithNames"}, {"parquet", "Parquet"}} {
		path := filepath.Join(directory, "ids."+format[0])
		times, err := timeWriters(path,
			func() error { return b.Command("export", halfRule, path).Run() },
			func() error { return b.downloadIDs(format[1], path) },
			func() error {
				return b.Exec(ctx, fmt.Sprintf("insert into function file('%s', %s) select id from %s", path, format[1], b.Table("half")), nil)
			})
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %s | %s | %s |\n", format[0], times[0], times[1], times[2])
	}

	times, err := timeWriters(filepath.Join(directory, "none"), func() error {
		delta := roaring.New()
		for range 100 {
			delta.AddInt(rand.N(clientCount))
		}
		return client.ForEachID(ctx, b.Store, delta, func([]byte) error { return nil })
	})
	if err == nil {
		fmt.Printf("\nThe ids of 100 random clients: %s.\n", times[0])
	}
	return err
}

func (b benchmark) prepareExport(ctx context.Context) error {
	id := "1000000007 + number * 97 + cityHash64(number) % 90"
	if hasUUIDs {
		id = "generateUUIDv4()"
	}
	if err := b.CreateSource(ctx, "clients", fmt.Sprintf("select %s as id, cityHash64(number, 1) %% 2 as coin from numbers(%d)", id, clientCount)); err != nil {
		return err
	}
	// The dictionary is filled, and the rule evaluated, before anything is timed.
	return errors.Join(
		b.Command("count", `{"source": "clients"}`).Run(), b.Command("members", halfRule).Run(),
		b.Exec(ctx, fmt.Sprintf("create table %s engine = MergeTree order by id as select id from %s where coin = 1", b.Table("half"), b.Table("clients")), nil),
		b.Exec(ctx, "optimize table "+b.Table("half")+" final", nil), b.Exec(ctx, "optimize table "+b.Table("client")+" final", nil))
}

// downloadIDs has ClickHouse do all the work, gzip included, and only stores the bytes.
func (b benchmark) downloadIDs(format, path string) error {
	request, err := http.NewRequest(http.MethodPost, b.Embedded.ClickHouse.HTTP(),
		strings.NewReader(fmt.Sprintf("select id from %s settings enable_http_compression = 1 format %s", b.Table("half"), format)))
	if err != nil {
		return err
	}
	if request.Header.Set("Accept-Encoding", "identity"); strings.HasSuffix(path, ".gz") {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("ClickHouse responded with status %s", response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, response.Body, make([]byte, 1<<20))
	return errors.Join(err, file.Sync(), file.Close())
}

// timeWriters calls each of writers in turn, -rounds times, deleting path after each call, and returns their median times.
func timeWriters(path string, writers ...func() error) ([]time.Duration, error) {
	times, medians := make([][]time.Duration, len(writers)), make([]time.Duration, len(writers))
	for range roundCount {
		for i, write := range writers {
			started := time.Now()
			err := write()
			times[i] = append(times[i], time.Since(started))
			if err := errors.Join(err, os.RemoveAll(path)); err != nil {
				return nil, err
			}
			medians[i] = timing.Median(times[i]).Round(100 * time.Microsecond)
		}
	}
	return medians, nil
}
