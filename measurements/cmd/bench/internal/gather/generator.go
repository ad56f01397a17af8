package gather

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-engine/muster/measurements/dataset"
)

// query is a rule, and candidate statements that count the same clients.
type query struct {
	// shape is equal for queries whose statements differ only in their parameters. The fastest is chosen once per shape.
	shape string
	rule  string
	asOf  *time.Time
	// breakdownColumn, if set, is a column of clients. The answer is then one count per value, in the values' order.
	breakdownColumn string
	statements      []string
}

// generator makes queries with pseudorandom parameters.
type generator struct {
	bank       dataset.Bank
	random     *rand.Rand
	masterSeed uint64
	// source and table name the transactions in rules and in statements.
	source, table string
	// used has the parameter values that drawUnique has returned.
	used map[string]bool
}

func newGenerator(bank dataset.Bank, seed uint64) *generator {
	g := &generator{bank: bank, masterSeed: seed, source: "transactions", table: "bank.transactions", used: map[string]bool{}}
	g.reseed("")
	return g
}

// reseed starts the sequence of parameters that depends on the seed and on stream.
func (g *generator) reseed(stream string) {
	g.random = rand.New(rand.NewPCG(g.masterSeed, uint64(crc32.ChecksumIEEE([]byte(stream)))))
}

// drawUnique calls draw until it returns a value that is new for parameter. It repeats a value only if the domain is nearly exhausted.
func (g *generator) drawUnique[T any](parameter string, draw func() T) (value T) {
	const maxAttempts = 500
	for range maxAttempts {
		value = draw()
		if key := fmt.Sprint(parameter, " ", value); !g.used[key] {
			g.used[key] = true
			break
		}
	}
	return value
}

// drawInteger returns a new value of parameter in [low, high).
func (g *generator) drawInteger(parameter string, low, high int) int {
	return g.drawUnique(parameter, func() int { return low + g.random.IntN(high-low) })
}

// drawAmount returns a new amount in [low, high), with two decimal places.
func (g *generator) drawAmount(low, high int) string {
	cents := g.drawInteger("amount", 100*low, 100*high)
	return fmt.Sprintf("%d.%02d", cents/100, cents%100)
}

// drawCodes returns count of the poolSize most frequent codes, in ascending order.
func (g *generator) drawCodes(count, poolSize int) []int {
	codes := g.random.Perm(poolSize)[:count]
	for i, rank := range codes {
		codes[i] = dataset.Codes[rank]
	}
	slices.Sort(codes)
	return codes
}

// drawCodeFilter returns a new list of two to five of the 20 most frequent codes.
func (g *generator) drawCodeFilter() string {
	return g.drawUnique("codes", func() string { return joinIntegers(g.drawCodes(2+g.random.IntN(4), 20)) })
}

// window is the days in [start, end).
type window struct{ start, end time.Time }

// during returns the window as a member of a rule's condition.
func (w window) during() string {
	return fmt.Sprintf(`"during": {"from": %q, "to": %q}`, w.start.Format(time.DateOnly), w.end.AddDate(0, 0, -1).Format(time.DateOnly))
}

// sql returns the window as a ClickHouse condition.
func (w window) sql() string {
	return fmt.Sprintf("(ts >= '%s' and ts < '%s')", w.start.Format(time.DateOnly), w.end.Format(time.DateOnly))
}

func (w window) dayCount() int { return int(w.end.Sub(w.start) / (24 * time.Hour)) }

func (g *generator) selectMonths(firstMonth, monthCount int) window {
	return window{g.bank.MonthStart(firstMonth), g.bank.MonthStart(firstMonth + monthCount)}
}

func (g *generator) selectLastQuarter() window { return g.selectMonths(dataset.Months-3, 3) }

// drawQuarter returns three whole months.
func (g *generator) drawQuarter() window { return g.selectMonths(g.random.IntN(dataset.Months-2), 3) }

// drawWindow returns a new window of 30 to 120 days, with both ends inside a month.
func (g *generator) drawWindow() window {
	year := g.selectMonths(0, dataset.Months)
	return g.drawUnique("window", func() window {
		for {
			dayCount := 30 + g.random.IntN(91)
			start := year.start.AddDate(0, 0, g.random.IntN(year.dayCount()-dayCount))
			if end := start.AddDate(0, 0, dayCount); start.Day() != 1 && end.Day() != 1 {
				return window{start, end}
			}
		}
	})
}

// formatCondition returns a condition on the transactions in w. format gives its other members.
func (g *generator) formatCondition(w window, format string, args ...any) string {
	return fmt.Sprintf(`{"source": %q, %s, %s}`, g.source, w.during(), fmt.Sprintf(format, args...))
}

// formatGroupBy returns a statement that selects the clients whose transactions meet where and having.
func (g *generator) formatGroupBy(where, having string) string {
	return fmt.Sprintf("select client_id from %s where %s group by client_id having %s", g.table, where, having)
}

// listGroupByCounts returns the candidate statements that count the result of [generator.formatGroupBy].
func (g *generator) listGroupByCounts(where, having string) []string {
	return g.listAggregationModes(formatCount(g.formatGroupBy(where, having)))
}

// listDistinctCounts returns the candidate statements that count the clients who have a transaction that meets where.
func (g *generator) listDistinctCounts(where string) []string {
	return []string{fmt.Sprintf("select uniqExact(client_id) from %s where %s", g.table, where), formatCount(g.formatGroupBy(where, "1"))}
}

// listAggregationModes returns a statement that groups by client and, if the table is sorted by client, one that does so in order.
func (g *generator) listAggregationModes(statement string) []string {
	if g.bank.IsSortedByTime {
		return []string{statement}
	}
	return []string{statement, statement + " settings optimize_aggregation_in_order = 1"}
}

func formatCount(statement string) string { return "select count() from (" + statement + ")" }

// formatDecimal returns a literal that ClickHouse does not parse as a float.
func formatDecimal(amount string) string { return "toDecimal64('" + amount + "', 2)" }

func joinIntegers(values []int) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = strconv.Itoa(value)
	}
	return strings.Join(texts, ", ")
}
