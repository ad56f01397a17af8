package gather

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/measurements/internal/timing"
)

const tableHeader = "| Rule | Muster | Muster's slowest | Statement | Times faster | Target |\n|---|--:|--:|--:|--:|--:|"

// row is one measurement in a section's table.
type row struct {
	title string
	// target is the expected ratio of the statement's time to Muster's, or 0 if there is none.
	target float64
	// generate returns query number index. Query 0 warms Muster up.
	generate func(index int) query
	// beforeCount and afterCount are optional, and are not timed.
	beforeCount, afterCount func(context.Context) error
	// maxSamples caps -samples for a row that is slow to measure.
	maxSamples int
	// write, if set, runs concurrently with the measurement, once per writeInterval or else back to back.
	// beforeWrites is optional, and runs once before that.
	write, beforeWrites func(context.Context) error
	writeInterval       time.Duration
}

// measureRows prints a table of the rows that -only selects.
func (b *benchmark) measureRows(ctx context.Context, rows ...row) error {
	fmt.Println(tableHeader)
	for _, r := range rows {
		if !b.rowPattern.MatchString(r.title) {
			continue
		}
		measure := b.measureAlone
		if r.write != nil {
			measure = b.measureUnderWrites
		}
		musterTimes, statementTimes, err := measure(ctx, r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.title, err)
		}
		printRow(r, musterTimes, statementTimes)
		if err := b.printTimeline(ctx, r.title); err != nil {
			return err
		}
	}
	return nil
}

func runHook(ctx context.Context, hook func(context.Context) error) error {
	if hook == nil {
		return nil
	}
	return hook(ctx)
}

func printRow(r row, musterTimes, statementTimes []time.Duration) {
	muster, statement, target := timing.Median(musterTimes), timing.Median(statementTimes), ""
	if r.target > 0 {
		target = fmt.Sprint(r.target)
	}
	fmt.Printf("| %s | %.1f ms | %.1f ms | %.1f ms | %.2f | %s |\n", r.title, timing.Milliseconds(muster),
		timing.Milliseconds(slices.Max(musterTimes)), timing.Milliseconds(statement), float64(statement)/float64(muster), target)
}

// measureAlone times one warm-up count and -samples more. The last -statement-samples of them are each followed by their statement.
func (b *benchmark) measureAlone(ctx context.Context, r row) (musterTimes, statementTimes []time.Duration, _ error) {
	sampleCount := min(b.sampleCount, cmp.Or(r.maxSamples, b.sampleCount))
	for index := range 1 + sampleCount {
		if err := runHook(ctx, r.beforeCount); err != nil {
			return nil, nil, err
		}
		q := r.generate(index)
		answer, musterTime, err := b.timeMuster(ctx, q)
		if err := cmp.Or(err, runHook(ctx, r.afterCount)); err != nil {
			return nil, nil, err
		}
		if index == 0 {
			continue
		}
		if musterTimes = append(musterTimes, musterTime); index > sampleCount-b.statementSampleCount {
			statementTime, err := b.timeStatement(ctx, q, answer)
			if err != nil {
				return nil, nil, err
			}
			statementTimes = append(statementTimes, statementTime)
		}
	}
	return musterTimes, statementTimes, nil
}

// measureUnderWrites times counts for -duration, and then statements, while r.write runs.
// The two see different data meanwhile, so their answers are compared just before the writes start and just after they stop.
func (b *benchmark) measureUnderWrites(ctx context.Context, r row) (musterTimes, statementTimes []time.Duration, _ error) {
	const countInterval = 100 * time.Millisecond
	if err := cmp.Or(runHook(ctx, r.beforeWrites), b.compareAnswers(ctx, r.generate(0))); err != nil {
		return nil, nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	measured := make(chan struct{})
	group.Go(func() error {
		for tick := time.Tick(max(r.writeInterval, time.Microsecond)); ; {
			if err := r.write(groupCtx); err != nil {
				return err
			}
			select {
			case <-measured:
				return nil
			case <-tick:
			}
		}
	})
	group.Go(func() error {
		defer close(measured)
		for tick, started := time.Tick(countInterval), time.Now(); time.Since(started) < b.loadDuration || len(musterTimes) < b.statementSampleCount; {
			<-tick
			_, elapsed, err := b.timeMuster(groupCtx, r.generate(1+len(musterTimes)))
			if musterTimes = append(musterTimes, elapsed); err != nil {
				return err
			}
		}
		for index := range b.statementSampleCount {
			q := r.generate(index)
			_, elapsed, err := b.runStatement(groupCtx, q.statements[b.fastestStatement[q.shape]])
			if statementTimes = append(statementTimes, elapsed); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	return musterTimes, statementTimes, b.compareAnswers(ctx, r.generate(0))
}

func (b *benchmark) compareAnswers(ctx context.Context, q query) error {
	answer, _, err := b.timeMuster(ctx, q)
	if err == nil {
		_, err = b.timeStatement(ctx, q, answer)
	}
	return err
}

// timeMuster returns Muster's answer to q: one count, or one per value of a breakdown.
func (b *benchmark) timeMuster(ctx context.Context, q query) (answer []uint64, elapsed time.Duration, err error) {
	started := time.Now()
	if q.breakdownColumn == "" {
		var count uint64
		if err := b.PG.QueryRow(ctx, "call audience.count($1, $2)", q.rule, q.asOf).Scan(&count); err != nil {
			return nil, 0, fmt.Errorf("count %s: %w", q.rule, err)
		}
		return []uint64{count}, time.Since(started), nil
	}
	type group struct {
		Value       string `json:"value"`
		ClientCount uint64 `json:"clients"`
	}
	var groups []group
	err = b.PG.QueryRow(ctx, "call audience.breakdown($1, 'clients', $2, $3)", q.rule, q.breakdownColumn, q.asOf).Scan(&groups)
	elapsed = time.Since(started)
	slices.SortFunc(groups, func(x, y group) int { return cmp.Compare(x.Value, y.Value) })
	for _, g := range groups {
		answer = append(answer, g.ClientCount)
	}
	return answer, elapsed, err
}

// timeStatement returns the time of q's fastest statement, and an error unless its answer is Muster's.
// For the first query of a shape it runs every candidate, and remembers the fastest.
func (b *benchmark) timeStatement(ctx context.Context, q query, musterAnswer []uint64) (time.Duration, error) {
	fastest, isKnown := b.fastestStatement[q.shape]
	if isKnown {
		return b.checkStatement(ctx, q, fastest, musterAnswer)
	}
	times := make([]time.Duration, len(q.statements))
	for index := range times {
		var err error
		if times[index], err = b.checkStatement(ctx, q, index, musterAnswer); err != nil {
			return 0, err
		}
	}
	b.fastestStatement[q.shape] = slices.Index(times, slices.Min(times))
	return slices.Min(times), nil
}

// checkStatement runs q's statement number index, and returns an error unless its answer is Muster's.
func (b *benchmark) checkStatement(ctx context.Context, q query, index int, musterAnswer []uint64) (time.Duration, error) {
	answer, elapsed, err := b.runStatement(ctx, q.statements[index])
	if err == nil && !slices.Equal(answer, musterAnswer) {
		err = fmt.Errorf("the answers differ: %d for\n%s\nand %d for\n%s", musterAnswer, q.rule, answer, q.statements[index])
	}
	return elapsed, err
}

// runStatement returns the rows of a statement that selects one UInt64 column.
func (b *benchmark) runStatement(ctx context.Context, statement string) (answer []uint64, elapsed time.Duration, err error) {
	started := time.Now()
	rows, err := b.statementConn.Query(ctx, statement)
	if err == nil {
		for err == nil && rows.Next() {
			answer = append(answer, 0)
			err = rows.Scan(&answer[len(answer)-1])
		}
		err = cmp.Or(err, rows.Err(), rows.Close())
	}
	if err != nil {
		return nil, 0, fmt.Errorf("run %s: %w", statement, err)
	}
	return answer, time.Since(started), nil
}

// printTimeline prints, if -timeline is set, the milliseconds after which each task of the latest gather was ready, started and finished.
func (b *benchmark) printTimeline(ctx context.Context, title string) error {
	if !b.printsTimeline {
		return nil
	}
	var text string
	err := b.PG.QueryRow(ctx, `
		select string_agg(format('    %-24s %8s %8s %8s', t.name, ms[1], ms[2], ms[3]), e'\n' order by t.id)
		from (select * from tq.process where type not in ('index', 'ping') order by id desc limit 1) p
		join tq.task t on t.process_id = p.id,
		lateral (select array(select round(extract(epoch from event_time - p.date_created) * 1000, 1)
			from unnest(array[t.date_ready, t.date_started, t.date_finished]) event_time)) times (ms)`).Scan(&text)
	fmt.Fprintf(os.Stderr, "  %s\n%s\n", title, text)
	return err
}
