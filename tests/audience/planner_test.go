package audience_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// hasLargeAmount is true of every client with a purchase, and needs a scan once defineLargeAmount has been called.
const hasLargeAmount = `{"source": "purchases", "having": {"sum": "large_amount", "gt": 0}}`

// defineLargeAmount adds a column whose values do not fit in the index's 64 bits.
func defineLargeAmount(r *testenv.Installation) {
	r.ExecSQL("call audience.define_column('purchases', 'large_amount', 'toDecimal128(amount, 2) * 1000000000000000000')")
}

func TestGather_SharesWorkAcrossSpellings(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	r.CreateSource("purchases", "at", "(id UInt8, at DateTime, amount Decimal(18, 2)) "+monthlyEngine)
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 6)")
	const (
		a = `{"source": "purchases", "during": {"previous": "3 months"}, "where": {"amount": {"in": [11, 6]}}, "having": {"distinct": "at", "gt": 0}}`
		b = `{"having": {"gt": 0.0, "distinct": "at"}, "where": {"amount": {"in": [6.0, 11, 6]}}, "source": "purchases",
			"during": {"from": "2024-01-01", "to": "2024-03-31"}}`
	)
	r.ExecSQL("update audience.settings set use_index = false")
	var ids []int64
	for _, rule := range []string{
		`{"all": [` + a + `, ` + spentOverTen + `]}`,
		`{"all": [{"not": {"not": ` + spentOverTen + `}}, {"all": [{"any": [` + b + `]}, ` + a + `]}]}`,
		a,
	} {
		ids = append(ids, r.QueryValue[int64]("select audience.gather($1, '2024-04-10')", rule))
	}
	r.StartRunner(server.Options{})
	for id, size := range map[int64]int{ids[0]: 1, ids[1]: 1, ids[2]: 2} {
		r.WaitForProcess(id)
		assert.Equal(t, size, r.QueryValue[int]("select audience.size($1)", id))
	}
	countRuns := func(taskType string) int {
		return r.QueryValue[int]("select count(*) from tq.task where type = $1 and attempt > 0", taskType)
	}
	assert.Equal(t, 2, countRuns("audience.evaluate"))
	assert.Equal(t, 2, countRuns("audience.scan"))
}

func TestGather_SkipsScansBesideEmptyOperand(t *testing.T) {
	r := newFourClientFixture(t)
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11)")
	defineLargeAmount(r)
	const noClients = `{"source": "purchases", "where": {"amount": 999}, "having": {"sum": "amount", "gt": 0}}`
	assert.Empty(t, r.ListMembers(`{"all": [`+hasLargeAmount+`, `+noClients+`]}`))
	assert.Empty(t, r.ListMembers(`{"all": [`+hasLargeAmount+`, {"source": "purchases", "during": {"to": "2020-01-01"}}]}`))
	assert.Zero(t, countHeavyRuns(r))

	assert.Equal(t, []string{"1"}, r.ListMembers(`{"any": [`+hasLargeAmount+`, `+noClients+`]}`))
	assert.Equal(t, 1, countHeavyRuns(r))

	// The index finds this one empty.
	r.Insert("purchases", "(2, '2024-01-05 00:00:00', 11)")
	before := countHeavyRuns(r)
	assert.Empty(t, r.ListMembers(`{"all": [`+hasLargeAmount+`, {"source": "people", "where": {"tag": "z"}}]}`))
	assert.Equal(t, before, countHeavyRuns(r))
}

func TestEach_ScansMonthsInParallel(t *testing.T) {
	r := newFourClientFixture(t)
	r.ExecSQL("update audience.settings set use_index = false")
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 1), (1, '2024-02-05 00:00:00', 1), (1, '2024-03-05 00:00:00', 1), (2, '2024-03-05 00:00:00', 1)")
	assert.Equal(t, []string{"1"}, r.ListMembers(`{"source": "purchases", "during": {"from": "2024-01-01", "to": "2024-03-31"},
		"each": "month", "having": {"distinct": "amount", "gte": 1}}`))
	assert.Equal(t, 3, countHeavyRuns(r))
	assert.Equal(t, 2, r.QueryValue[int]("select attempt from tq.task where name = 'evaluate'"), "all were asked for in one round")
}

func TestExplain_ShowsMethodsAndWaterfall(t *testing.T) {
	r := newFourClientFixture(t)
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 60), (3, '2024-02-05 00:00:00', 6)")
	defineLargeAmount(r)
	r.ExecSQL("call audience.count($1)", `{"source": "purchases", "having": {"sum": "large_amount", "gt": 1}}`) // finds the column too wide
	heavyRunCount := countHeavyRuns(r)
	const rule = `{"all": [` + hasLargeAmount + `, ` + spentOverTen + `, {"not": ` + tagARule + `}]}`

	plan := explainRule(r, rule, false)
	assert.Regexp(t, `\$\.all\[0\] +scan +\(column "large_amount" is not indexed: `, plan)
	assert.Regexp(t, `\$\.all\[1\] +index\n`, plan)
	assert.Contains(t, plan, "Graph: snapshot -> (1 audience.scan in heavy) -> evaluate")
	assert.Equal(t, heavyRunCount, countHeavyRuns(r), "explaining runs nothing")

	plan = explainRule(r, rule, true)
	assert.Regexp(t, `\$ +all +1 client `, plan)
	assert.Regexp(t, `\$\.all\[0\] +scan +3 clients .* removes 1, leaves 3`, plan)
	assert.Regexp(t, `\$\.all\[1\] +index +2 clients .* removes 1, leaves 2`, plan)
	assert.Regexp(t, `\$\.all\[2\] +not +3 clients .* removes 1, leaves 1`, plan)

	plan = explainRule(r, rule, false)
	assert.Regexp(t, `\$\.all\[0\] +cache`, plan)
	assert.Regexp(t, `\$\.all\[1\] +index\n`, plan)
	assert.Contains(t, plan, "Graph: snapshot -> evaluate")
}

func TestFunnel_CountsClientsAfterEachStep(t *testing.T) {
	r := newFourClientFixture(t)
	r.Insert("purchases", `(1, '2024-01-01 00:00:00', 1), (1, '2024-01-02 00:00:00', 2), (1, '2024-01-03 00:00:00', 3),
		(2, '2024-01-01 00:00:00', 1), (2, '2024-01-02 00:00:00', 2), (3, '2024-01-01 00:00:00', 1), (3, '2024-01-01 00:00:00', 2)`)
	assert.Equal(t, []int{3, 2, 1}, r.QueryValue[[]int]("call audience.funnel($1)",
		`{"source": "purchases", "sequence": [{"amount": 1}, {"amount": 2}], "not_followed_by": {"amount": 3}, "within": "7 days"}`))
}

func TestPopulation_BoundsEveryResult(t *testing.T) {
	r := newFourClientFixture(t)
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (9, '2024-01-05 00:00:00', 11)")
	r.ExpectMembers(spentOverTen, "1", "9")
	r.ExecSQL("select audience.set_population('people')")
	r.ExpectMembers(spentOverTen, "1")
	r.ExpectMembers(`{"everybody": true}`, "1", "2", "3", "4")
}

func TestGather_AnswersLongFilterFromIndex(t *testing.T) {
	r := newFourClientFixture(t)
	r.Insert("purchases", "(1, '2024-01-05 00:00:00', 11), (2, '2024-02-05 00:00:00', 6), (3, '2024-03-05 00:00:00', 0.5)")
	amounts := r.QueryValue[string]("select jsonb_agg(n)::text from generate_series(1, 40000) n")
	assert.Equal(t, []string{"1", "2"}, r.ListMembers(`{"source": "purchases", "where": {"amount": {"in": `+amounts+`}}}`))
	assert.Zero(t, countHeavyRuns(r))
}
