package gather

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/measurements/dataset"
)

// runRepeated measures rules that keep their shape and change some of their parameters.
func (b *benchmark) runRepeated(ctx context.Context) error {
	if err := b.createOptOutList(ctx); err != nil {
		return err
	}
	fixed, lastQuarter, codes := b.drawSpendAndCodes(b.drawQuarter()), b.selectLastQuarter(), joinIntegers(b.drawCodes(3, 12))
	return b.measureRows(ctx,
		row{title: "Spend over whole months AND MCC, new parameters", target: 50, generate: b.newSpendAndCodes},
		row{title: "The first row, against rows and JOIN", maxSamples: 3, generate: b.newRowsAndJoin},
		row{title: "The first row, against hashed 64-bit bitmaps", maxSamples: 1, generate: b.newHashedBitmaps},
		row{title: "The first row, with only a new threshold", target: 50, generate: func(int) query {
			return spendAndCodes{fixed.generator, fixed.window, b.drawAmount(3000, 8000), fixed.codes}.toQuery()
		}},
		row{title: "The same rule again", target: 200, generate: func(int) query { return fixed.toQuery() }},
		row{title: "Spend in each of 12 months, new threshold", target: 50, generate: b.newEachMonth},
		row{title: "Ten conditions with any, not, attributes and a list", target: 50, generate: b.newTenConditions},
		row{title: "Last 90 days, new threshold", target: 50, generate: func(int) query { return b.newLast90Days(0) }},
		row{title: "Last 90 days on a new day", target: 10, generate: func(index int) query { return b.newLast90Days(index + 1) }},
		row{title: "Asked before: filtered sum", target: 50, generate: func(int) query { return b.newSumOfCodes(lastQuarter, codes) }},
		row{title: "Asked before: avg", target: 50, generate: func(int) query { return b.newAverageAbove(lastQuarter, "0") }},
		row{title: "Asked before: min", target: 50, generate: func(int) query { return b.newExtremum(lastQuarter, 0) }},
		row{title: "Asked before: max", target: 50, generate: func(int) query { return b.newExtremum(lastQuarter, 1) }},
		row{title: "Breakdown of the first row by region", generate: b.newBreakdown},
	)
}

// spendAndCodes selects the clients who, in one window, spent more than amount and made a purchase with one of codes.
type spendAndCodes struct {
	*generator
	window

	amount, codes string
}

func (g *generator) drawSpendAndCodes(w window) spendAndCodes {
	return spendAndCodes{g, w, g.drawAmount(3000, 8000), joinIntegers(g.drawCodes(2, 12))}
}

func (s spendAndCodes) formatSpendTest() string { return "sum(amount) > " + formatDecimal(s.amount) }

func (s spendAndCodes) formatSpenders() string { return s.formatGroupBy(s.sql(), s.formatSpendTest()) }

func (s spendAndCodes) formatBuyers() string {
	return fmt.Sprintf("select client_id from %s where %s and mcc in (%s)", s.table, s.sql(), s.codes)
}

// listSelections returns two statements that select the clients: one with a single pass, and one with a semi-join.
func (s spendAndCodes) listSelections() []string {
	return []string{
		s.formatGroupBy(s.sql(), fmt.Sprintf("%s and max(mcc in (%s))", s.formatSpendTest(), s.codes)),
		s.formatGroupBy(s.sql()+" and client_id in ("+s.formatBuyers()+")", s.formatSpendTest()),
	}
}

func (s spendAndCodes) toQuery() query {
	selections := s.listSelections()
	return query{
		shape: "spend and codes",
		rule: fmt.Sprintf(`{"all": [%s, %s]}`, s.formatCondition(s.window, `"having": {"sum": "amount", "gt": %s}`, s.amount),
			s.formatCondition(s.window, `"where": {"mcc": {"in": [%s]}}`, s.codes)),
		statements: append(s.listAggregationModes(formatCount(selections[0])), formatCount(selections[1])),
	}
}

func (g *generator) newSpendAndCodes(int) query {
	return g.drawSpendAndCodes(g.drawQuarter()).toQuery()
}

func (g *generator) newRowsAndJoin(int) query {
	s := g.drawSpendAndCodes(g.drawQuarter())
	return query{shape: "rows and join", rule: s.toQuery().rule, statements: []string{fmt.Sprintf(
		"select count() from (%s) a join (select distinct client_id from (%s)) b using client_id", s.formatSpenders(), s.formatBuyers())}}
}

func (g *generator) newHashedBitmaps(int) query {
	s := g.drawSpendAndCodes(g.drawQuarter())
	const bitmap = "(select groupBitmapState(cityHash64(client_id)) from (%s))"
	return query{shape: "hashed bitmaps", rule: s.toQuery().rule, statements: []string{
		fmt.Sprintf("select bitmapCardinality(bitmapAnd("+bitmap+", "+bitmap+"))", s.formatSpenders(), s.formatBuyers()),
	}}
}

func (g *generator) newBreakdown(int) query {
	s := g.drawSpendAndCodes(g.drawQuarter())
	q := query{shape: "breakdown", rule: s.toQuery().rule, breakdownColumn: "region"}
	for _, selection := range s.listSelections() {
		q.statements = append(q.statements, "select count() from bank.clients where client_id in ("+selection+") group by region order by region")
	}
	return q
}

func (g *generator) newEachMonth(int) query {
	year, amount := g.selectMonths(0, dataset.Months), g.drawAmount(100, 1000)
	var monthTests []string
	// In the nested statement, each month is restricted to the clients who passed the previous one.
	nested, restriction := "", ""
	for month := range dataset.Months {
		inMonth := g.selectMonths(month, 1).sql()
		monthTests = append(monthTests, fmt.Sprintf("sumIf(amount, %s) > %s", inMonth, formatDecimal(amount)))
		nested = g.formatGroupBy(inMonth+restriction, "sum(amount) > "+formatDecimal(amount))
		restriction = " and client_id in (" + nested + ")"
	}
	return query{
		shape:      "each month",
		rule:       g.formatCondition(year, `"each": "month", "having": {"sum": "amount", "gt": %s}`, amount),
		statements: append(g.listGroupByCounts(year.sql(), strings.Join(monthTests, " and ")), formatCount(nested)),
	}
}

// newLast90Days asks as of dayOffset days after the 11th of the last month.
func (g *generator) newLast90Days(dayOffset int) query {
	today, amount := g.bank.MonthStart(dataset.Months-1).AddDate(0, 0, 10+dayOffset), g.drawAmount(3000, 8000)
	return query{
		shape: "last 90 days", asOf: &today,
		rule:       `{"source": "transactions", "during": {"last": "90 days"}, "having": {"sum": "amount", "gt": ` + amount + `}}`,
		statements: g.listGroupByCounts(window{today.AddDate(0, 0, -89), today.AddDate(0, 0, 1)}.sql(), "sum(amount) > "+formatDecimal(amount)),
	}
}

// createOptOutList stores 1% of the clients as the list opted_out, and as a table of that name for the statements.
func (b *benchmark) createOptOutList(ctx context.Context) error {
	err := b.Exec(ctx, `create or replace table bank.opted_out engine = MergeTree order by client_id
		as select client_id from bank.clients where cityHash64(client_id) % 100 = 0`, nil)
	if err != nil {
		return err
	}
	ids, err := b.SelectStrings(ctx, "select toString(client_id) from bank.opted_out", nil)
	if err == nil {
		_, err = b.PG.Exec(ctx, "call audience.put_list('opted_out', $1, 'id')", ids)
	}
	return err
}

func (g *generator) newTenConditions(int) query {
	firstMonth := g.random.IntN(dataset.Months - 2)
	quarter, month := g.selectMonths(firstMonth, 3), g.selectMonths(firstMonth+2, 1)
	quarterSpend, monthSpend, minCount, minAge := g.drawAmount(3000, 8000), g.drawAmount(100, 500), 3+g.random.IntN(4), 20+g.random.IntN(20)
	quarterCodes, monthCode, excludedCode := joinIntegers(g.drawCodes(2, 12)), g.drawCodes(1, 12)[0], dataset.Codes[20+g.random.IntN(20)]
	ranks := g.random.Perm(5)
	firstRegion, secondRegion := dataset.Regions[ranks[0]], dataset.Regions[ranks[1]]
	rule := fmt.Sprintf(`{"all": [{"any": [%s, %s]}, {"any": [%s, %s]}, {"not": %s}, %s,
		{"source": "clients", "where": {"age": {"gte": %d, "lt": %d}}},
		{"any": [{"source": "clients", "where": {"region": {"in": [%q, %q]}}}, {"source": "clients", "where": {"segment": "private"}}]},
		{"not": {"list": "opted_out"}}]}`,
		g.formatCondition(quarter, `"having": {"sum": "amount", "gt": %s}`, quarterSpend),
		g.formatCondition(quarter, `"having": {"count": "*", "gte": %d}`, minCount),
		g.formatCondition(quarter, `"where": {"mcc": {"in": [%s]}}`, quarterCodes),
		g.formatCondition(month, `"where": {"mcc": %d}`, monthCode),
		g.formatCondition(quarter, `"where": {"mcc": %d}`, excludedCode),
		g.formatCondition(month, `"having": {"sum": "amount", "gt": %s}`, monthSpend),
		minAge, minAge+25, firstRegion, secondRegion)

	attributeTest := fmt.Sprintf(`client_id in (select client_id from bank.clients where age >= %d and age < %d
		and (region in ('%s', '%s') or segment = 'private') and client_id not in bank.opted_out)`, minAge, minAge+25, firstRegion, secondRegion)
	having := fmt.Sprintf(`(sum(amount) > %s or count() >= %d) and max(mcc in (%s) or (mcc = %d and %s))
		and not max(mcc = %d) and sumIf(amount, %[5]s) > %[7]s`,
		formatDecimal(quarterSpend), minCount, quarterCodes, monthCode, month.sql(), excludedCode, formatDecimal(monthSpend))
	return query{shape: "ten conditions", rule: rule, statements: append(g.listGroupByCounts(quarter.sql()+" and "+attributeTest, having),
		formatCount(g.formatGroupBy(quarter.sql(), having))+" where "+attributeTest)}
}
