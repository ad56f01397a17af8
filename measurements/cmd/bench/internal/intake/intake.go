// Package intake times event intake over HTTP, beside ClickHouse's own synced insert of the same requests, which
// neither validates nor deduplicates events.
//
// The senders, the runner and both servers share the machine, and the bodies are made beforehand.
package intake

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// The values of the flags.
var (
	eventCount  int
	batchSizes  string
	senderCount int
)

// DefineFlags adds the benchmark's flags to flags, and returns the function that runs it.
func DefineFlags(flags *flag.FlagSet) func(context.Context) error {
	options := environment.DefineFlags(flags)
	options.DefineBinaryFlag(flags)
	flags.IntVar(&eventCount, "events", 3_000_000, "number of events in each run")
	flags.StringVar(&batchSizes, "batches", "10000,1000", "comma-separated numbers of events per request")
	flags.IntVar(&senderCount, "senders", 16, "number of concurrent requests")
	return func(ctx context.Context) error { return options.RunWithRunnerProcess(ctx, run) }
}

type benchmark struct {
	*environment.Environment

	runner *environment.RunnerProcess
}

func run(ctx context.Context, e *environment.Environment, runner *environment.RunnerProcess) error {
	b := benchmark{e, runner}
	fmt.Print("| Events a request | Method | Events a second | Median latency | 99th percentile |\n|---|---|---|---|---|\n")
	for size := range strings.SplitSeq(batchSizes, ",") {
		batchSize, err := strconv.Atoi(size)
		if err != nil {
			return fmt.Errorf("-batches: %w", err)
		}
		if err := b.compareWithBatchSize(ctx, batchSize); err != nil {
			return err
		}
	}
	return nil
}

func (b benchmark) compareWithBatchSize(ctx context.Context, batchSize int) error {
	if _, err := events.Create(ctx, b.Store, "clicks", "client_id", "time", []string{"name:text", "amount:decimal2"}); err != nil {
		return err
	}
	table, bodies := b.Table("source_clicks"), generateBodies(batchSize)
	const route = "/v1/sources/clicks/events"
	insert := "?async_insert=0&date_time_input_format=best_effort&query=" + url.QueryEscape("insert into "+table+" format JSONEachRow")
	for _, method := range []struct {
		name        string
		server      environment.Endpoint
		path        string
		bodies      [][]byte
		startsEmpty bool
	}{
		{"ClickHouse alone", b.ClickHouseHTTP(), insert, bodies, true},
		{"Muster", b.runner.Endpoint, route, bodies, true},
		{"Muster, a tenth of them again", b.runner.Endpoint, route, bodies[:max(len(bodies)/10, 1)], false},
	} {
		if method.startsEmpty {
			if err := b.Exec(ctx, "truncate table "+table+" sync", nil); err != nil {
				return err
			}
		}
		start := time.Now()
		latencies, err := sendRequests(ctx, method.server, method.path, method.bodies)
		if err != nil {
			return fmt.Errorf("%s: %w", method.name, err)
		}
		fmt.Printf("| %d | %s | %.0f | %s | %s |\n", batchSize, method.name, float64(len(method.bodies)*batchSize)/time.Since(start).Seconds(),
			timing.Median(latencies).Round(time.Millisecond), timing.Percentile(latencies, 99).Round(time.Millisecond))
		rows, err := b.QueryCount(ctx, "select count() from "+table)
		if expected := int64(len(bodies) * batchSize); err != nil || rows != expected {
			return errors.Join(err, fmt.Errorf("%s: the table has %d rows, expected %d", method.name, rows, expected))
		}
	}
	return source.Remove(ctx, b.Store, "clicks")
}

// generateBodies returns JSON Lines of about 230 bytes an event, from a million clients, each with a random id.
func generateBodies(batchSize int) [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	names, colors := []string{"view", "search", "add_to_cart", "purchase"}, []string{"red", "green", "blue", "black", "white"}
	eventTime := time.Date(2025, 3, 10, 0, 0, 0, 0, time.UTC)
	bodies := make([][]byte, max(eventCount/batchSize, 1))
	for i := range bodies {
		bodies[i] = make([]byte, 0, 240*batchSize)
		for range batchSize {
			eventTime = eventTime.Add(time.Millisecond)
			bodies[i] = fmt.Appendf(bodies[i], `{"event_id":"%016x%016x","client_id":"c%d","time":%q,"name":%q,"amount":%d.%02d,`+
				`"properties":{"color":%q,"size":%d,"page":"/products/%d"}}`+"\n",
				random.Uint64(), random.Uint64(), random.IntN(1_000_000), eventTime.Format(time.RFC3339Nano), names[random.IntN(len(names))],
				random.IntN(500), random.IntN(100), colors[random.IntN(len(colors))], random.IntN(50), random.IntN(100_000))
		}
	}
	return bodies
}

// sendRequests posts every body, and returns the latency of each request.
func sendRequests(ctx context.Context, server environment.Endpoint, path string, bodies [][]byte) ([]time.Duration, error) {
	latencies := make([]time.Duration, len(bodies))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(senderCount)
	for i, body := range bodies {
		group.Go(func() error {
			start := time.Now()
			_, err := server.Call(ctx, http.MethodPost, path, bytes.NewReader(body))
			latencies[i] = time.Since(start)
			return err
		})
	}
	return latencies, group.Wait()
}
