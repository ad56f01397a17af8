package chaos_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/tests/oracle"
	"github.com/muster-engine/muster/tests/testenv"
)

// workload simulates users during the faults. It retries after an error, and fails the test on a wrong result.
type workload struct {
	*cluster

	// datasetMu keeps the dataset's rows constant during a query, so that exactly one result is correct.
	datasetMu sync.RWMutex
	// randomMu guards the dataset's random number generator.
	randomMu sync.Mutex
	dataset  *oracle.Dataset
	// unusedClients have no rows yet.
	unusedClients []string

	rules       []oracle.Rule
	audiences   map[string]oracle.Rule
	published   map[version][]string
	receiver    *receiver
	sales       *sales
	resultCount atomic.Int64
}

type version struct {
	Audience string
	Version  int
}

func newWorkload(c *cluster) *workload {
	const initialClientCount = 60
	dataset := oracle.NewDataset(*seed, 3000)
	w := &workload{
		cluster: c, dataset: dataset, unusedClients: dataset.Clients[initialClientCount:], audiences: map[string]oracle.Rule{}, published: map[version][]string{},
		receiver: newReceiver(c), sales: newSales(c, dataset.Clients[:initialClientCount]),
	}
	dataset.Clients, dataset.AsOf, dataset.IsPeoplePopulation = dataset.Clients[:initialClientCount], &dataset.Today, true
	dataset.Install(c.Installation, oracle.Shape{})
	dataset.AddEvents(c.Installation, oracle.Shape{}, 300)
	dataset.AddPeople(c.Installation, dataset.Clients)

	for i := range audienceCount {
		w.defineAudience(i)
	}
	// A subscribed audience accepts a past as_of only if its last refresh had that as_of too.
	w.refreshAudiences()
	c.ExecSQL("select audience.subscribe(d.name, a.name) from audience.destination d, audience.audience a")
	return w
}

const audienceCount = 3

// defineAudience gives audience number i a new random rule.
func (w *workload) defineAudience(i int) {
	w.randomMu.Lock()
	name, rule := fmt.Sprint("audience", i), w.dataset.NewRule(1)
	w.randomMu.Unlock()
	w.audiences[name] = rule
	w.retry("define", func(ctx context.Context) error {
		_, err := w.PG.Exec(ctx, "select audience.define($1, $2)", name, rule.JSON)
		return err
	})
}

// listOperations returns the operations that run concurrently, each in a loop.
func (w *workload) listOperations() []func() {
	return []func(){w.addRows, w.gatherRandomRule, w.gatherRandomRule, w.refreshAudiences, w.loadSales, w.cleanUp}
}

// retry calls try until it succeeds, and reports whether it did within testenv.Timeout.
func (c *cluster) retry(operation string, try func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(c.T.Context(), testenv.Timeout)
	defer cancel()
	var last error
	for ctx.Err() == nil && !c.T.Failed() {
		err := try(ctx)
		if err == nil {
			return true
		}
		if last == nil || err.Error() != last.Error() {
			fmt.Fprintln(c.log, time.Now().Format(time.DateTime), "USER", operation, err)
		}
		last = err
		time.Sleep(100 * time.Millisecond)
	}
	assert.NoError(c.T, last, operation)
	return false
}

// addRows adds a client and 8 events. It first sleeps for a second, so that some queries hit the caches.
func (w *workload) addRows() {
	time.Sleep(time.Second)
	w.datasetMu.Lock()
	defer w.datasetMu.Unlock()
	dataset := w.dataset
	client := w.unusedClients[0]
	dataset.Clients, w.unusedClients = append(dataset.Clients, client), w.unusedClients[1:]
	people, events := []oracle.Row{dataset.NewPerson(client)}, make([]oracle.Row, 8)
	for i := range events {
		events[i] = dataset.NewEvent()
	}
	dataset.People, dataset.Events = append(dataset.People, people...), append(dataset.Events, events...)
	w.insertOnce("people", people, oracle.PeopleValues)
	w.insertOnce(oracle.EventsTable, events, func(rows []oracle.Row) string { return dataset.EventValues(oracle.Shape{}, rows) })
}

// insertOnce inserts each row exactly once, even if a failed attempt has inserted some.
func (w *workload) insertOnce(table string, rows []oracle.Row, values func([]oracle.Row) string) {
	w.retry("insert", func(ctx context.Context) error {
		keys, err := w.SelectStrings(ctx, fmt.Sprintf("select toString(key) from %s where key >= %d", w.Table(table), rows[0].Key), nil)
		missing := slices.DeleteFunc(slices.Clone(rows), func(row oracle.Row) bool { return slices.Contains(keys, strconv.Itoa(row.Key)) })
		if err != nil || len(missing) == 0 {
			return err
		}
		return w.CH.Exec(ctx, "insert into "+w.Table(table)+" settings async_insert = 0 values "+values(missing))
	})
}

// gatherRandomRule gathers a new rule or a recent one.
func (w *workload) gatherRandomRule() {
	w.datasetMu.RLock()
	defer w.datasetMu.RUnlock()
	w.randomMu.Lock()
	if len(w.rules) == 0 || w.dataset.IntN(3) == 0 {
		w.rules = append(w.rules[max(0, len(w.rules)-8):], w.dataset.NewRule(2))
	}
	rule, onlyCount := w.rules[w.dataset.IntN(len(w.rules))], w.dataset.IntN(3) == 0
	w.randomMu.Unlock()
	w.checkResult(rule.JSON, w.dataset.Members(rule), onlyCount)
}

func (w *workload) checkResult(rule string, members []string, onlyCount bool) {
	w.retry("gather", func(ctx context.Context) error {
		if onlyCount {
			size, err := client.Count(ctx, w.PG, client.Request{Rule: json.RawMessage(rule), AsOf: pgtype.Date{Time: w.dataset.Today, Valid: true}})
			if err == nil {
				assert.EqualValues(w.T, len(members), size, rule)
			}
			return err
		}
		ids, err := w.TryListMembers(rule, w.dataset.Today.Format(time.DateOnly))
		if err == nil {
			assert.Equal(w.T, members, ids, rule)
		}
		return err
	})
	w.resultCount.Add(1)
}

// refreshAudiences redefines one audience, races two refreshes of each, and records the expected members of every new version.
func (w *workload) refreshAudiences() {
	time.Sleep(500 * time.Millisecond)
	w.datasetMu.RLock()
	defer w.datasetMu.RUnlock()
	w.defineAudience(len(w.published) % audienceCount)
	w.retry("refresh", func(ctx context.Context) error {
		_, err := w.PG.Exec(ctx, "select audience.refresh(name, $1) from audience.audience, generate_series(1, 2)", w.dataset.Today)
		return err
	})
	w.retry("wait for the refreshes", func(ctx context.Context) error {
		// The write flushes the WAL. Otherwise a crash could undo the refreshes' completion after the rows have changed.
		return w.PG.QueryRow(ctx, `select pg_logical_emit_message(true, 'chaos', '')
			where not exists (select from tq.process where type = 'refresh' and date_finished is null)`).Scan(nil)
	})
	var versions []version
	w.retry("list the versions", func(ctx context.Context) (err error) {
		rows, _ := w.PG.Query(ctx, "select audience, version from audience.version")
		versions, err = pgx.CollectRows(rows, pgx.RowToStructByPos[version])
		return err
	})
	for _, v := range versions {
		if w.published[v] == nil {
			w.published[v] = w.dataset.Members(w.audiences[v.Audience])
		}
	}
	assert.Len(w.T, versions, len(w.published), "a published version was lost")
}

func (w *workload) loadSales() {
	if w.sales.loadNextFile() {
		w.checkResult(w.sales.getExpectedResult())
	}
}

// cleanUp runs the hourly clean-up during the faults.
func (w *workload) cleanUp() {
	time.Sleep(3 * time.Second)
	w.retry("clean up", func(ctx context.Context) error { return w.runSchedule(ctx, "audience.clean_up") })
}

// waitUntilIdle refreshes the audiences after the last fault, and waits for all deliveries and tasks to finish.
func (w *workload) waitUntilIdle() {
	w.refreshAudiences()
	w.ExecSQL("select audience.resume_destination(name) from audience.destination") // skips the remaining backoff
	w.WaitUntilNoRows("select * from audience.delivery_status where status <> 'current'")
	w.WaitUntilNoRows("select * from tq.task where date_finished is null")
}

// listVersions returns the recorded versions, ordered by audience and number.
func (w *workload) listVersions() []version {
	return slices.SortedFunc(maps.Keys(w.published), func(a, b version) int {
		return cmp.Or(cmp.Compare(a.Audience, b.Audience), a.Version-b.Version)
	})
}
