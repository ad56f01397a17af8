package audience_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/tests/testenv"
)

const (
	unpartitionedEngine = "engine = MergeTree order by id"
	monthlyEngine       = "engine = MergeTree partition by toYYYYMM(at) order by id"
)

// newFourClientFixture marks the test as parallel, and returns an installation with the clients 1 to 4 and an empty source purchases.
func newFourClientFixture(t *testing.T) *testenv.Installation {
	t.Helper()
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("people", "", "(id UInt8, tag Nullable(String)) "+unpartitionedEngine)
	env.Insert("people", "(1, 'a'), (2, 'b'), (3, null), (4, null)")
	env.CreateSource("purchases", "at", "(id UInt8, at DateTime, amount Decimal(18, 2)) "+monthlyEngine)
	return env
}

const (
	tagARule = `{"source": "people", "where": {"tag": "a"}}`
	tagBRule = `{"source": "people", "where": {"tag": "b"}}`
)

func TestNot_ComplementsPopulation(t *testing.T) {
	env := newFourClientFixture(t)
	env.ExpectMembers(`{"not": `+tagARule+`}`, "2", "3", "4")
	env.ExpectMembers(`{"not": {"any": [`+tagARule+`, `+tagBRule+`]}}`, "3", "4")
	env.ExpectMembers(`{"any": [`+tagARule+`, {"not": `+tagBRule+`}]}`, "1", "3", "4")
}

func TestHaving_ZeroCountMatchesClientsWithoutRows(t *testing.T) {
	env := newFourClientFixture(t)
	env.Insert("purchases", "(1, '2024-03-01 10:00:00', 5)")
	env.ExpectMembers(`{"source": "purchases", "having": {"count": "*", "eq": 0}}`, "2", "3", "4")
}

func TestHaving_CountsOnlyRowsInWindow(t *testing.T) {
	env := newFourClientFixture(t)
	env.Insert("purchases", `(1, '2024-03-01 00:00:00', 5), (1, '2024-03-31 23:59:59', 5), (2, '2024-03-05 10:00:00', 5),
		(3, '2024-02-29 23:59:59', 5), (3, '2024-01-01 00:00:00', 5), (4, '2024-04-01 00:00:00', 5), (4, '2024-05-01 00:00:00', 5)`)
	env.ExpectMembers(`{"source": "purchases", "during": {"from": "2024-03-01", "to": "2024-03-31"}, "having": {"count": "*", "lt": 2}}`, "2", "3", "4")
}

func TestWhere_NullIsUnequalAndUnset(t *testing.T) {
	env := newFourClientFixture(t)
	env.ExpectMembers(`{"source": "people", "where": {"tag": {"ne": "a"}}}`, "2", "3", "4")
	env.ExpectMembers(`{"source": "people", "where": {"tag": {"is_set": true}}}`, "1", "2")
}

func TestDates_UseInstallationTimeZone(t *testing.T) {
	env := newFourClientFixture(t)
	env.ExecSQL("update audience.settings set time_zone = 'America/New_York'")
	// 22:00 on 31 March in New York, and midnight after it.
	env.Insert("purchases", "(1, '2024-04-01 02:00:00', 5), (2, '2024-04-01 04:00:00', 5)")
	env.ExpectMembers(`{"source": "purchases", "during": {"from": "2024-03-31", "to": "2024-03-31"}}`, "1")
	env.ExpectMembers(`{"source": "purchases", "during": {"from": "2024-03-01", "to": "2024-03-31"}, "each": "month", "having": {"sum": "amount", "gt": 0}}`, "1")
	env.ExpectMembers(`{"source": "purchases", "during": {"from": "2024-04-01"}}`, "2")
	env.ExpectMembers(`{"source": "purchases", "where": {"at": "2024-03-31"}}`, "1")
	env.ExpectMembers(`{"source": "purchases", "where": {"at": {"gt": "2024-03-31 22:00"}}}`, "2")
	env.ExpectMembers(`{"source": "purchases", "where": {"at": "2024-04-01T05:00:00+03:00"}}`, "1")
}

func TestDates_HandleSkippedMidnight(t *testing.T) {
	env := newFourClientFixture(t)
	env.ExecSQL("update audience.settings set time_zone = 'America/Sao_Paulo'")
	// The clocks went from 23:59:59 on the 3rd to 01:00 on the 4th.
	env.Insert("purchases", "(1, '2018-11-04 02:59:59', 5), (2, '2018-11-04 03:00:00', 5)")
	env.ExpectMembers(`{"source": "purchases", "during": {"from": "2018-11-04"}}`, "2")
	env.ExpectMembers(`{"source": "purchases", "during": {"to": "2018-11-03"}}`, "1")
}

func TestClientIDs_RoundTrip(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("signed", "", "(id Int64) "+unpartitionedEngine)
	env.Insert("signed", "(-1), (4294967297), (7), (-9223372036854775808)")
	env.CreateSource("unsigned", "", "(id UInt64) "+unpartitionedEngine)
	env.Insert("unsigned", "(18446744073709551615), (7)")
	env.CreateSource("wide", "", "(id Int128) "+unpartitionedEngine)
	env.Insert("wide", "(18446744073709551616), (-1)")
	env.CreateSource("uuids", "", "(id UUID) "+unpartitionedEngine)
	env.Insert("uuids", "('61f0c404-5cb3-11e7-907b-a6006ad3dba0')")
	env.CreateSource("texts", "", "(id String) "+unpartitionedEngine)
	env.Insert("texts", "('007'), ('7'), ('-1'), ('-0'), (''), ('18446744073709551615'), ('18446744073709551616'), ('61f0c404-5cb3-11e7-907b-a6006ad3dba0')")

	env.ExpectMembers(`{"source": "signed"}`, "-1", "-9223372036854775808", "4294967297", "7")
	env.ExpectMembers(`{"source": "unsigned"}`, "18446744073709551615", "7")
	env.ExpectMembers(`{"all": [{"source": "signed"}, {"source": "unsigned"}]}`, "7")
	env.ExpectMembers(`{"all": [{"source": "texts"}, {"not": {"any": [{"source": "signed"}, {"source": "unsigned"}, {"source": "wide"}, {"source": "uuids"}]}}]}`,
		"-0", "007")

	env.CreateSource("many", "", "(id UInt8, n UInt8) "+unpartitionedEngine)
	env.ExecClickHouse("insert into %s select number + 100, number from numbers(40)", env.Table("many"))
	for _, size := range []int{0, 32, 33} {
		var ids []string
		for i := range size {
			ids = append(ids, strconv.Itoa(100+i))
		}
		env.ExpectMembers(fmt.Sprintf(`{"source": "many", "where": {"n": {"lt": %d}}}`, size), ids...)
	}
}

func TestSetOperations_DoNotMutateCachedSets(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	// Dense, sparse and full containers, in two blocks.
	env.CreateSource("s", "", "(id UInt32, m UInt8, rare UInt8) "+unpartitionedEngine)
	env.ExecClickHouse("insert into %s select number, number %% 3, number %% 100 from numbers(70000)", env.Table("s"))
	operands := []string{
		`{"source": "s"}`, `{"source": "s", "where": {"m": 0}}`, `{"source": "s", "where": {"rare": {"in": [1, 2]}}}`,
		`{"source": "s", "having": {"sum": "m", "gt": 1}}`,
	}
	countMembers := func(rule string) int64 { return env.QueryValue[int64]("call audience.count($1)", rule) }
	expectedSizes := []int64{70000, 23334, 1400, 23333}

	var group sync.WaitGroup
	for _, a := range operands {
		group.Go(func() {
			for _, b := range operands {
				for _, form := range []string{`{"all": [%s, %s]}`, `{"any": [%s, %s]}`, `{"all": [%s, {"not": %s}]}`} {
					_, err := env.PG.Exec(t.Context(), "call audience.count($1)", fmt.Sprintf(form, a, b))
					assert.NoError(t, err)
				}
			}
		})
	}
	group.Wait()
	env.ExecSQL("select tq.forget(id) from tq.process")
	for i, operand := range slices.Backward(operands) {
		assert.Equal(t, expectedSizes[i], countMembers(operand), operand)
	}
}

func TestSum_IncludesNegativeValues(t *testing.T) {
	env := newFourClientFixture(t)
	env.Insert("purchases", `(1, '2011-01-18 10:01:00', 77183.60), (1, '2011-02-18 10:17:00', -77183.60),
		(2, '2011-01-18 10:00:00', -5), (3, '2011-01-18 10:00:00', 5000.01)`)
	env.ExpectMembers(`{"source": "purchases", "having": {"sum": "amount", "gt": 5000}}`, "3")
	env.ExpectMembers(`{"source": "purchases", "having": {"sum": "amount", "lt": 0}}`, "2")
	env.ExpectMembers(`{"source": "purchases", "having": {"sum": "amount", "eq": 0}}`, "1", "4")
}

func TestSum_DoesNotOverflow(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("s", "", "(id UInt8, n Int64, u UInt64, d Decimal(76, 2), f Float64) "+unpartitionedEngine)
	env.Insert("s", `(1, 9223372036854775807, 18446744073709551615, 1e30, 1e20), (1, 9223372036854775807, 1, 0.01, nan),
		(2, -9223372036854775808, 0, -1, 0.1), (2, -1, 0, 0, 0.2)`)
	env.ExpectMembers(`{"source": "s", "having": {"sum": "n", "eq": 18446744073709551614}}`, "1")
	env.ExpectMembers(`{"source": "s", "having": {"sum": "n", "lt": -9223372036854775808}}`, "2")
	env.ExpectMembers(`{"source": "s", "having": {"min": "n", "eq": -9223372036854775808}}`, "2")
	env.ExpectMembers(`{"source": "s", "having": {"sum": "u", "gt": 18446744073709551615}}`, "1")
	env.ExpectMembers(`{"source": "s", "where": {"u": {"gt": 18446744073709551614}}}`, "1")
	env.ExpectMembers(`{"source": "s", "having": {"sum": "d", "gt": 1e30}}`, "1")
	env.ExpectMembers(`{"source": "s", "having": {"avg": "n", "gte": 9223372036854775807}}`, "1")
	env.ExpectMembers(`{"source": "s", "having": {"sum": "f", "eq": 0.3}}`, "2")
	env.ExpectMembers(`{"source": "s", "having": {"avg": "f", "gt": 9e19}}`, "1")
}

func TestWhere_AllColumnsMatchSameRow(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("cards", "", "(id UInt8, kind String, active Bool) "+unpartitionedEngine)
	env.Insert("cards", "(1, 'gold', true), (2, 'gold', false)")
	const rule = `{"source": "cards", "where": {"kind": "gold", "active": true}}`
	env.ExpectMembers(rule, "1")
	env.Insert("cards", "(2, 'plain', true)")
	env.ExpectMembers(rule, "1")
}

func TestHaving_ComparesAcrossSourcesAndWindows(t *testing.T) {
	env := newFourClientFixture(t)
	env.CreateSource("income", "at", "(id String, at Date, pay UInt32) "+monthlyEngine)
	env.Insert("income", "('1', '2024-03-01', 10), ('2', '2024-03-01', 10), ('4', '2024-03-01', 10)")
	env.Insert("purchases", `(1, '2024-03-02 00:00:00', 10.01), (2, '2024-03-02 00:00:00', 10), (3, '2024-03-02 00:00:00', 1),
		(1, '2024-02-02 00:00:00', 20.02), (2, '2024-02-02 00:00:00', 19.99)`)
	const march = `"source": "purchases", "during": {"from": "2024-03-01"}`
	env.ExpectMembers(`{`+march+`, "having": {"sum": "amount", "gt": {"source": "income", "sum": "pay"}}}`, "1", "3")
	env.ExpectMembers(`{`+march+`, "having": {"sum": "amount", "lte": {"sum": "amount", "during": {"to": "2024-02-29"}, "times": 0.5}}}`, "1", "4")
}
