// Package oracle is the reference implementation of docs/rules.md, against which the engine is tested.
//
// A [Dataset] generates random rows, and [Dataset.NewRule] generates a random rule as both JSON and a Go predicate.
// [Dataset.Members] evaluates the predicate by brute force. [Dataset.Install] and the Add methods load the same rows
// into an installation. The evaluation shares no code with the engine.
package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shopspring/decimal"
)

// Row is a row of any source. A column that is missing from the maps is null.
type Row struct {
	// Key is unique among the rows of a dataset.
	Key int
	// Client is empty for a row without a client id.
	Client  string
	Time    *time.Time
	Numbers map[string]decimal.Decimal
	Texts   map[string]string
	Born    *time.Time
}

// Dataset is the content of three sources: events, people, and the lookup table codes.
type Dataset struct {
	*rand.Rand

	Zone *time.Location
	// Today is the current date, and AsOf the gather's as_of, or nil. Dates are midnights in UTC.
	Today time.Time
	AsOf  *time.Time

	Events, People, Codes []Row
	// IsPeoplePopulation is true if the source people is the population.
	IsPeoplePopulation bool
	// isTimeColumnDate is true if the time column of events is a date, and hasNullTimes if it is nullable.
	isTimeColumnDate, hasNullTimes bool
	// Clients are the client ids that new rows are drawn from.
	Clients []string

	// listMembers are the clients on two lists: one of ids, and one of hashed e-mail addresses.
	listMembers []string
	lastKey     int
}

// Start is the first day that has events.
var Start = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

const dayCount = 130

var (
	tags    = []string{"a", "A", "ab", "b'c", `d\e`, "Éa", "x\ty", "{p0:String}", ""}
	regions = []string{"Kazan", "Perm", "Омск"}
	codes   = []int{5411, 5812, 5814, 7011}
)

// NewDataset returns a dataset that has clientCount client ids, and no events or people yet.
func NewDataset(seed uint64, clientCount int) *Dataset {
	d := &Dataset{Rand: rand.New(rand.NewPCG(seed, 0)), Zone: time.UTC, Today: Start.AddDate(0, 0, 100)}
	for i := range clientCount {
		d.Clients = append(d.Clients, strconv.Itoa(i*7919))
	}
	for _, code := range codes {
		d.Codes = append(d.Codes, Row{
			Numbers: map[string]decimal.Decimal{"code": decimal.NewFromInt(int64(code))},
			Texts:   map[string]string{"tag": pickRandom(d, tags)},
		})
	}
	return d
}

func pickRandom[T any](d *Dataset, from []T) T { return from[d.IntN(len(from))] }

func (d *Dataset) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *Dataset) newRow() Row {
	d.lastKey++
	return Row{Key: d.lastKey, Numbers: map[string]decimal.Decimal{}, Texts: map[string]string{}}
}

// NewEvent returns an event without adding it. Columns have few distinct values, so that sums
// often equal thresholds exactly and rows often share a timestamp.
func (d *Dataset) NewEvent() Row {
	r := d.newRow()
	if !d.oneIn(30) {
		r.Client = d.Clients[d.IntN(1+d.IntN(len(d.Clients)))]
	}
	day := Start.AddDate(0, 0, d.IntN(dayCount))
	if d.oneIn(3) { // at a month boundary
		day = Start.AddDate(0, 1+d.IntN(3), -d.IntN(2))
	}
	if r.Time = new(day.Add(time.Duration(pickRandom(d, []int{0, 3, 12, 22})) * time.Hour)); d.isTimeColumnDate {
		r.Time = &day
	}
	if d.hasNullTimes && d.oneIn(15) {
		r.Time = nil
	}
	if !d.oneIn(8) {
		r.Numbers["amount"] = decimal.New(int64(d.IntN(12)-3)*1010, -2)
	}
	r.Numbers["qty"] = decimal.NewFromInt(int64(d.IntN(7) - 2))
	r.Numbers["code"] = decimal.NewFromInt(int64(pickRandom(d, codes)))
	if amount, ok := r.Numbers["amount"]; ok {
		r.Numbers["total"] = amount.Mul(r.Numbers["qty"])
	}
	if !d.oneIn(5) {
		r.Texts["tag"] = pickRandom(d, tags)
	}
	if d.oneIn(2) {
		r.Texts["props.color"] = pickRandom(d, propertyTexts)
	}
	if d.oneIn(2) {
		r.Numbers["props.size"] = decimal.New(int64(d.IntN(5))*5, -1)
	}
	return r
}

// NewPerson returns a row of people without adding it.
func (d *Dataset) NewPerson(client string) Row {
	r := d.newRow()
	r.Client, r.Texts["region"] = client, pickRandom(d, regions)
	if !d.oneIn(6) {
		r.Numbers["age"] = decimal.NewFromInt(int64(20 + d.IntN(8)))
		r.Born = new(time.Date(1960+d.IntN(3)*20, time.Month(2+d.IntN(3)), 1, 0, 0, 0, 0, time.UTC).AddDate(0, 0, d.IntN(20)-10))
	}
	r.Numbers["lat"], r.Numbers["lon"] = decimal.New(int64(5500+d.IntN(20)), -2), decimal.New(int64(4900+d.IntN(20)), -2)
	return r
}

// getDate returns the date of an event's timestamp in the dataset's time zone.
func (d *Dataset) getDate(t time.Time) time.Time {
	if !d.isTimeColumnDate {
		t = t.In(d.Zone)
	}
	return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
}

func (d *Dataset) getToday() time.Time {
	if d.AsOf != nil {
		return *d.AsOf
	}
	return d.Today
}

// listVisibleEvents returns a client's events, except those after AsOf.
func (d *Dataset) listVisibleEvents(client string) []Row {
	return filterRows(d.Events, func(r Row) bool {
		return r.Client == client && (d.AsOf == nil || r.Time == nil || !d.getDate(*r.Time).After(*d.AsOf))
	})
}

func filterRows(rows []Row, test func(Row) bool) (kept []Row) {
	for _, r := range rows {
		if test(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// Rule is a rule's JSON and the equivalent predicate.
type Rule struct {
	JSON    string
	matches func(client string) bool
}

// Members returns the sorted ids of the clients that match rule on the current rows.
func (d *Dataset) Members(rule Rule) []string {
	rows := d.People
	if !d.IsPeoplePopulation {
		rows = slices.Concat(rows, d.Events)
	}
	var population []string
	for _, r := range rows {
		population = append(population, r.Client)
	}
	slices.Sort(population)
	return append([]string{}, slices.DeleteFunc(slices.Compact(population), func(c string) bool { return c == "" || !rule.matches(c) })...)
}

func quote(text string) string { return fmt.Sprintf("%q", text) }
