package gather

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// ruleKind makes rules in which no filter, window or threshold repeats. Small integer thresholds have 20 values per kind.
type ruleKind struct {
	title string
	// generate returns the kind's query number index, on the transactions in w.
	generate func(g *generator, w window, index int) query
}

var ruleKinds = []ruleKind{
	{"Filtered sum", (*generator).newFilteredSum},
	{"Count in an amount range", (*generator).newCountInRange},
	{"Distinct", (*generator).newDistinct},
	{"300 terminals", func(g *generator, w window, _ int) query { return g.newTerminals(w, 300) }},
	{"One terminal of 200,000", func(g *generator, w window, _ int) query { return g.newTerminals(w, 1) }},
	{"Last purchase", (*generator).newLastPurchase},
	{"Sequence", (*generator).newSequence},
	{"Avg", (*generator).newAverage},
	{"Min or max", (*generator).newExtremum},
	{"Share of spend", (*generator).newShareOfSpend},
	{"Top N% by spend", (*generator).newTopShare},
}

// newSeriesQuery returns query number index of a series that cycles through kinds.
func (g *generator) newSeriesQuery(kinds []ruleKind, index int) query {
	return kinds[index%len(kinds)].generate(g, g.drawWindow(), index/len(kinds))
}

// runNew asks each rule of the series once. There is no warm-up.
func (b *benchmark) runNew(ctx context.Context) error {
	kinds := slices.DeleteFunc(slices.Clone(ruleKinds), func(kind ruleKind) bool { return !b.rowPattern.MatchString(kind.title) })
	if kinds = kinds[:min(len(kinds), b.ruleCount)]; len(kinds) == 0 {
		return nil
	}
	type samples struct {
		muster, statement []time.Duration
		ratios            []float64
	}
	samplesByKind := make([]samples, len(kinds))
	for index := range b.ruleCount {
		q, s := b.newSeriesQuery(kinds, index), &samplesByKind[index%len(kinds)]
		answer, musterTime, err := b.timeMuster(ctx, q)
		if err != nil {
			return err
		}
		statementTime, err := b.timeStatement(ctx, q, answer)
		if err != nil {
			return err
		}
		s.muster, s.statement = append(s.muster, musterTime), append(s.statement, statementTime)
		s.ratios = append(s.ratios, float64(statementTime)/float64(musterTime))
		if index >= b.ruleCount-len(kinds) {
			if err := b.printTimeline(ctx, q.shape); err != nil {
				return err
			}
		}
	}

	fmt.Println("| Kind | Rules | Muster | Statement | Times faster (geometric mean) | Lowest |\n|---|--:|--:|--:|--:|--:|")
	var ratios []float64
	for i, s := range samplesByKind {
		fmt.Printf("| %s | %d | %.1f ms | %.1f ms | %.1f | %.1f |\n", kinds[i].title, len(s.ratios), timing.Milliseconds(timing.Median(s.muster)),
			timing.Milliseconds(timing.Median(s.statement)), timing.GeometricMean(s.ratios), slices.Min(s.ratios))
		ratios = append(ratios, s.ratios...)
	}
	fmt.Printf("\nGeometric mean of all %d rules: %.1f times faster. The target is 10, with no kind under 2.\n", len(ratios), timing.GeometricMean(ratios))
	return nil
}

func (g *generator) newFilteredSum(w window, _ int) query {
	return g.newSumOfCodes(w, g.drawCodeFilter())
}

func (g *generator) newSumOfCodes(w window, codes string) query {
	amount := g.drawAmount(1000, 5000)
	return query{
		shape:      "filtered sum",
		rule:       g.formatCondition(w, `"where": {"mcc": {"in": [%s]}}, "having": {"sum": "amount", "gt": %s}`, codes, amount),
		statements: g.listGroupByCounts(fmt.Sprintf("%s and mcc in (%s)", w.sql(), codes), "sum(amount) > "+formatDecimal(amount)),
	}
}

func (g *generator) newCountInRange(w window, _ int) query {
	low, high, minCount := g.drawAmount(50, 1000), g.drawAmount(2000, 15000), g.drawInteger("count", 2, 22)
	return query{
		shape: "count in a range",
		rule:  g.formatCondition(w, `"where": {"amount": {"gte": %s, "lt": %s}}, "having": {"count": "*", "gte": %d}`, low, high, minCount),
		statements: g.listGroupByCounts(fmt.Sprintf("%s and amount >= %s and amount < %s", w.sql(), formatDecimal(low), formatDecimal(high)),
			fmt.Sprint("count() >= ", minCount)),
	}
}

func (g *generator) newDistinct(w window, _ int) query {
	minCount := g.drawInteger("distinct", 2, 22)
	return query{
		shape:      "distinct",
		rule:       g.formatCondition(w, `"having": {"distinct": "mcc", "gte": %d}`, minCount),
		statements: g.listGroupByCounts(w.sql(), fmt.Sprint("uniqExact(mcc) >= ", minCount)),
	}
}

func (g *generator) newTerminals(w window, terminalCount int) query {
	terminals := g.drawUnique("terminals", func() string {
		ids := make([]int, terminalCount)
		for i := range ids {
			ids[i] = g.random.IntN(dataset.Terminals)
		}
		return joinIntegers(ids)
	})
	test, condition := `{"in": [`+terminals+`]}`, "terminal in ("+terminals+")"
	if terminalCount == 1 {
		test, condition = terminals, "terminal = "+terminals
	}
	return query{
		shape:      fmt.Sprint(terminalCount, " terminals"),
		rule:       g.formatCondition(w, `"where": {"terminal": %s}`, test),
		statements: g.listDistinctCounts(w.sql() + " and " + condition),
	}
}

// newLastPurchase selects the clients whose last transaction in w precedes a day in its second half.
func (g *generator) newLastPurchase(w window, _ int) query {
	day := g.drawUnique("day", func() string { return w.end.AddDate(0, 0, -1-g.random.IntN(w.dayCount()/2)).Format(time.DateOnly) })
	return query{
		shape:      "last purchase",
		rule:       g.formatCondition(w, `"having": {"max": "ts", "lt": %q}`, day),
		statements: g.listGroupByCounts(w.sql(), "max(ts) < '"+day+"'"),
	}
}

func (g *generator) newSequence(w window, _ int) query {
	steps := g.drawUnique("steps", func() [2]int {
		ranks := g.random.Perm(12)
		return [2]int{dataset.Codes[ranks[0]], dataset.Codes[ranks[1]]}
	})
	withinDays := g.drawInteger("within", 2, 22)
	// windowFunnel accepts equal times, so times are in half seconds and the first step is half a second late.
	funnel := fmt.Sprintf("windowFunnel(%d)(toUInt64(ts) * 2 + (mcc = %d), mcc = %[2]d, mcc = %d) = 2", 2*withinDays*24*60*60, steps[0], steps[1])
	return query{
		shape:      "sequence",
		rule:       g.formatCondition(w, `"sequence": [{"mcc": %d}, {"mcc": %d}], "within": "%d days"`, steps[0], steps[1], withinDays),
		statements: g.listGroupByCounts(fmt.Sprintf("%s and mcc in (%s)", w.sql(), joinIntegers(steps[:])), funnel),
	}
}

func (g *generator) newAverage(w window, _ int) query {
	return g.newAverageAbove(w, g.drawAmount(0, 100))
}

// newAverageAbove tests the average of the amounts that exceed minAmount, which excludes refunds.
func (g *generator) newAverageAbove(w window, minAmount string) query {
	amount := g.drawAmount(1000, 5000)
	return query{
		shape: "avg",
		rule:  g.formatCondition(w, `"where": {"amount": {"gt": %s}}, "having": {"avg": "amount", "gt": %s}`, minAmount, amount),
		// ClickHouse's avg of a Decimal is a float.
		statements: g.listGroupByCounts(w.sql()+" and amount > "+formatDecimal(minAmount), "sum(amount) > count() * "+formatDecimal(amount)),
	}
}

// newExtremum tests min for an even index, and max for an odd one.
func (g *generator) newExtremum(w window, index int) query {
	aggregate, amount := [...]string{"min", "max"}[index%2], g.drawAmount(1000, 5000)
	statements := g.listGroupByCounts(w.sql(), aggregate+"(amount) > "+formatDecimal(amount))
	if aggregate == "max" {
		statements = append(statements, g.listDistinctCounts(w.sql()+" and amount > "+formatDecimal(amount))...)
	}
	return query{shape: aggregate, rule: g.formatCondition(w, `"having": {%q: "amount", "gt": %s}`, aggregate, amount), statements: statements}
}

func (g *generator) newShareOfSpend(w window, _ int) query {
	codes, percent := g.drawCodeFilter(), g.drawInteger("share", 10, 90)
	return query{
		shape: "share of spend",
		rule: g.formatCondition(w, `"where": {"mcc": {"in": [%s]}}, "having": {"sum": "amount", "gt": {"sum": "amount", "times": 0.%d}}`,
			codes, percent),
		statements: g.listGroupByCounts(w.sql(), fmt.Sprintf("sumIf(amount, mcc in (%s)) * 100 > sum(amount) * %d", codes, percent)),
	}
}

// newTopShare selects the top spenders. The share is rounded up, and ties are included. Each statement reads the table once.
func (g *generator) newTopShare(w window, _ int) query {
	percent := g.drawInteger("top", 1, 31)
	totals := fmt.Sprintf("select -toInt64(sum(amount) * 100) as negated from %s where %s group by client_id", g.table, w.sql())
	statement := fmt.Sprintf(`select sum(tied) from (
		select tied, sum(tied) over (order by negated) - tied as ahead, sum(tied) over () as ranked
		from (select negated, count() as tied from (%s) group by negated)) where ahead * 100 < ranked * %d`, totals, percent)
	// Selection is faster than a sort, but groupArray's size is limited.
	const maxArraySize = 1<<24 - 1
	if g.bank.Clients <= maxArraySize {
		// quantileExact returns the element at floor(level * count), which must be ceil(share * count) - 1.
		statement = fmt.Sprintf(`select toUInt64(arrayCount(x -> x <= cutoff, totals))
			from (select groupArray(negated) as totals, quantileExact(%.13f)(negated) as cutoff from (%s))`, float64(percent)/100-1e-12, totals)
	}
	return query{
		shape:      "top",
		rule:       g.formatCondition(w, `"having": {"sum": "amount", "top": "%d%%"}`, percent),
		statements: g.listAggregationModes(statement),
	}
}
