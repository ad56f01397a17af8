// Package load times `muster load` beside ClickHouse's own insert of the same file into a table of the same structure.
package load

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// The values of the flags.
var (
	rowCount   int
	roundCount int
	fileFormat string
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&rowCount, "rows", 5_000_000, "number of rows in the file")
	flags.IntVar(&roundCount, "rounds", 3, "samples per measurement")
	flags.StringVar(&fileFormat, "format", "CSVWithNames", "CSVWithNames, TSVWithNames, JSONEachRow or Parquet")
	return func(ctx context.Context) error { return options.Run(ctx, run) }
}

// transactionsQuery is a year of card payments in order of time, as a bank would export them.
const transactionsQuery = `
	SELECT toInt64(1000003 + cityHash64(number) %% 1000000 * 7919) AS client_id,
		toDateTime('2025-01-01', 'UTC') + intDiv(number * 31536000, %[1]d) AS paid_at,
		toDecimal64(toInt64(cityHash64(number, 1) %% 500000) - 10000, 2) / 100 AS amount,
		toInt64(5000 + cityHash64(number, 2) %% 300) AS mcc,
		concat('T', toString(cityHash64(number, 3) %% 200000)) AS terminal,
		['Kazan', 'Lisbon', 'New York', 'São Paulo', 'Leeds, West Yorkshire'][1 + cityHash64(number, 4) %% 5] AS city,
		if(number %% 4 = 0, toInt64(cityHash64(number, 5) %% 900), NULL) AS bonus
	FROM numbers(%[1]d) SETTINGS format_csv_null_representation = '' FORMAT %[2]s`

// clickHouse is the HTTP interface of ClickHouse.
var clickHouse environment.Endpoint

func run(_ context.Context, e *environment.Environment) error {
	clickHouse = e.ClickHouseHTTP()
	directory, err := os.MkdirTemp("", "muster-bench-load")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	path := filepath.Join(directory, "transactions")
	size, err := generateFile(path)
	if err != nil {
		return err
	}
	loaded, baseline := e.Database+".source_payments", e.Database+".payments_baseline"

	var musterTimes, baselineTimes []time.Duration
	var peakKiB int64
	for range roundCount {
		load := e.Command("load", "payments", path, "--client", "client_id", "--time", "paid_at", "--replace")
		start := time.Now()
		if out, err := load.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		musterTimes = append(musterTimes, time.Since(start))
		peakKiB = max(peakKiB, load.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)

		expected, err := checksumAndTruncate(loaded)
		if err != nil {
			return err
		}
		elapsed, err := timeInsert(path, baseline, loaded)
		if err != nil {
			return err
		}
		baselineTimes = append(baselineTimes, elapsed)
		if actual, err := checksumAndTruncate(baseline); err != nil || actual != expected {
			return errors.Join(err, fmt.Errorf("the tables differ: ClickHouse loaded count and checksum %q, Muster %q", actual, expected))
		}
	}
	fmt.Printf("%s, %d rows, %d MB\n", fileFormat, rowCount, size/1e6)
	fmt.Printf("muster load  %.2f s, peak memory %d MB\n", timing.Median(musterTimes).Seconds(), peakKiB>>10)
	fmt.Printf("INSERT       %.2f s\n", timing.Median(baselineTimes).Seconds())
	fmt.Printf("ratio        %.2f\n", timing.Median(musterTimes).Seconds()/timing.Median(baselineTimes).Seconds())
	return errors.Join(runQuery(io.Discard, "DROP TABLE "+baseline+" SYNC", nil), e.Command("source", "remove", "payments").Run())
}

func generateFile(path string) (int64, error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	out := bufio.NewWriterSize(file, 1<<20)
	if err := errors.Join(runQuery(out, fmt.Sprintf(transactionsQuery, rowCount, fileFormat), nil), out.Flush(), file.Sync()); err != nil {
		return 0, err
	}
	return file.Seek(0, io.SeekCurrent)
}

// timeInsert times ClickHouse's own reading of the file into a table with the same columns, keys and settings.
func timeInsert(path, table, templateTable string) (time.Duration, error) {
	if err := runQuery(io.Discard, "CREATE OR REPLACE TABLE "+table+" AS "+templateTable, nil); err != nil {
		return 0, err
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	start := time.Now()
	err = runQuery(io.Discard, "INSERT INTO "+table+" SETTINGS async_insert = 0 FORMAT "+fileFormat, file)
	return time.Since(start), err
}

// checksumAndTruncate returns a checksum of a table and empties it, so that its merges do not slow the next run.
func checksumAndTruncate(table string) (string, error) {
	var sum strings.Builder
	err := runQuery(&sum, "SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM "+table, nil)
	return sum.String(), errors.Join(err, runQuery(io.Discard, "TRUNCATE TABLE "+table+" SYNC", nil))
}

func runQuery(out io.Writer, statement string, body io.Reader) error {
	response, err := clickHouse.Open(context.Background(), http.MethodPost, "?query="+url.QueryEscape(statement), body)
	if err != nil {
		return err
	}
	defer response.Close()
	_, err = io.Copy(out, response)
	return err
}
