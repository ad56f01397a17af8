package audience_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCompile_RejectsInvalidRuleWithPath(t *testing.T) {
	env := newFourClientFixture(t)
	people := func(rest string) string { return `{"source": "people", ` + rest + `}` }
	purchases := func(rest string) string { return `{"source": "purchases", ` + rest + `}` }
	for rule, expectedError := range map[string]string{
		`{"all": []}`:                            `$.all: an empty all`,
		`{"not": {"any": []}}`:                   `$.not.any: an empty any`,
		`{"all": {}}`:                            `$.all: expected an array`,
		`{"al": []}`:                             `$.al: unknown key "al"`,
		`{}`:                                     `$: this is not a set`,
		`null`:                                   `$: expected an object`,
		`{"all": [` + tagARule + `], "any": []}`: `$.any: unknown key "any"`,
		`{"all": [` + tagARule + `, {"source": 1}]}`: `$.all[1].source: expected a string`,
		`{"source": "nope"}`:                         `$.source: unknown source "nope"`,
		`{"sorce": "people", "where": {}}`:           `$.sorce: unknown key "sorce"`,

		people(`"wher": {}`):                          `$.wher: unknown key "wher"`,
		people(`"where": {"no such": 1}`):             `$.where."no such": unknown column "no such"`,
		people(`"where": {"tag.x": "a"}`):             `unknown column "tag.x"`,
		people(`"where": {"tag": 1}`):                 `$.where.tag: expected a string`,
		people(`"where": {"tag": null}`):              `$.where.tag: nothing can be compared with null`,
		people(`"where": {"tag": ["a"]}`):             `$.where.tag: expected a string`,
		people(`"where": {"tag": {}}`):                `$.where.tag: there is no test`,
		people(`"where": {"tag": {"like": "a"}}`):     `$.where.tag.like: unknown key`,
		people(`"where": {"tag": {"in": "a"}}`):       `$.where.tag.in: expected an array`,
		people(`"where": {"tag": {"in": ["a", 2]}}`):  `$.where.tag.in[1]: expected a string`,
		people(`"where": {"tag": {"is_set": "yes"}}`): `$.where.tag.is_set: expected a boolean`,
		people(`"where": {"id": "1"}`):                `$.where.id: expected a number`,
		people(`"where": {"id": 300}`):                `$.where.id: 300 is out of range`,
		people(`"where": {"id": {"contains": 1}}`):    `$.where.id.contains: contains needs text`,
		people(`"during": {"last": "7 days"}`):        `$.during: source "people" has no time column`,
		people(`"having": {"sum": "tag", "gt": 1}`):   `$.having.sum: column "tag", of type Nullable(String), has no sum`,
		people(`"sequence": [{}]`):                    `$.sequence: source "people" has no time column`,

		purchases(`"during": {"from": "2025-02-31"}`):                     `$.during.from: there is no such date`,
		purchases(`"during": {"from": "01/02/2025"}`):                     `$.during.from: "01/02/2025" is not a date`,
		purchases(`"during": {"from": "2025-02-02", "to": "2025-02-01"}`): `$.during: from (2025-02-02) is after to`,
		purchases(`"during": {"last": "0 days"}`):                         `$.during.last: "0 days" is not a period`,
		purchases(`"during": {"last": "3 hours"}`):                        `$.during.last: "3 hours" is not a period`,
		purchases(`"during": {"last": "1 day", "to": "today"}`):           `$.during: "last" cannot be combined`,
		purchases(`"where": {"at": "2025-01-01 25:00"}`):                  `$.where.at: there is no such time`,
		purchases(`"having": {"gt": 1}`):                                  `$.having: exactly one aggregate`,
		purchases(`"having": {"count": "*", "sum": "amount", "gt": 1}`):   `$.having: exactly one aggregate`,
		purchases(`"having": {"count": "*"}`):                             `$.having: there is no comparison`,
		purchases(`"having": {"count": "amount", "gt": 1}`):               `$.having.count: count takes "*"`,
		purchases(`"having": {"sum": "amount", "gt": "5"}`):               `$.having.gt: expected a number`,
		purchases(`"having": {"sum": "amount", "gt": null}`):              `$.having.gt: expected a number`,
		purchases(`"having": {"sum": "amount", "gt": 1e99}`):              `is out of range`,
		purchases(`"having": {"sum": "amount", "top": "150%"}`):           `$.having.top: "150%" is neither`,
		purchases(`"having": {"sum": "amount", "top": 5, "gt": 1}`):       `$.having: "top" cannot be combined`,
		purchases(`"having": {"max": "at", "gt": {"count": "*"}}`):        `$.having.gt: these aggregates cannot be compared`,
		purchases(`"each": "month", "during": {"to": "today"}`):           `$.each: each needs a during with both ends`,
		purchases(`"each": "week", "during": {"last": "9 days"}`):         `$.each: unknown unit "week"`,
		purchases(`"each": "month", "during": {"last": "30 years"}`):      `$.each: during touches more than 240 months`,
		purchases(`"at_least": 2`):                                        `$.at_least: at_least counts months`,
		purchases(`"sequence": []`):                                       `$.sequence: a sequence has 1 to 32 steps`,
		purchases(`"sequence": [{}, {"x": 1}]`):                           `$.sequence[1].x: unknown column`,
		purchases(`"sequence": [{}], "having": {}`):                       `$.having: unknown key`,

		strings.Repeat(`{"not": `, 65) + tagARule + strings.Repeat("}", 65):             `nested more than 64 deep`,
		`{"any": [` + strings.Repeat(`{"everybody": true}, `, 2000) + tagARule + `]}`:   `more than 2000 sets`,
		people(fmt.Sprintf(`"where": {"tag": %q}`, strings.Repeat("x", 2*1024*1024+1))): `$: the rule is larger than 2 MiB`,
	} {
		_, err := env.PG.Exec(t.Context(), "select audience.gather($1)", rule)
		var pgError *pgconn.PgError
		if assert.ErrorAs(t, err, &pgError, "%.200s", rule) {
			assert.Contains(t, pgError.Message, expectedError)
			assert.Equal(t, "22023", pgError.Code, expectedError)
			assert.NotEmpty(t, pgError.Hint, expectedError)
		}
	}
	assert.Zero(t, env.QueryValue[int]("select count(*) from tq.process where type = 'gather'"))
}

func TestCompile_RejectsRuleThatExpandsPastLimits(t *testing.T) {
	env := newFourClientFixture(t)
	env.ExecSQL(`select audience.define('long', jsonb_set('{"source": "people", "where": {"tag": {}}}', '{where,tag,in}', jsonb_agg(n::text)))
		from generate_series(1, 100000) n`)
	for rule, expectedError := range map[string]string{
		`{"any": [` + strings.Repeat(`{"audience": "long"}, `, 900) + tagARule + `]}`: `more than 2000 sets`,
		`{"any": [` + strings.Repeat(`1e130000, `, 20_000) + tagARule + `]}`:          `more than 200 digits`,
		`{"any": [` + strings.Repeat(`0e-16000, `, 100_000) + tagARule + `]}`:         `more than 200 digits`,
	} {
		_, err := env.PG.Exec(t.Context(), "select audience.gather($1)", rule)
		assert.ErrorContains(t, err, expectedError)
	}
}

func TestGather_ReportsDroppedOrRetypedColumn(t *testing.T) {
	env := newFourClientFixture(t)
	env.Insert("purchases", "(1, '2024-03-01 10:00:00', 5.5)")
	const rule = `{"source": "purchases", "having": {"sum": "amount", "gt": 5}}`
	env.ExpectMembers(rule, "1")

	env.ExecClickHouse("alter table %s modify column amount Decimal(18, 4)", env.Table("purchases"))
	_, err := env.TryListMembers(rule)
	require.ErrorContains(t, err, `column "amount" has changed from Decimal(18, 2) to Decimal(18, 4)`)
	env.ExpectMembers(rule, "1")

	env.ExecClickHouse("alter table %s drop column amount", env.Table("purchases"))
	_, err = env.TryListMembers(rule)
	require.ErrorContains(t, err, `column "amount" is no longer in table`)
	env.ExpectMembers(`{"source": "purchases"}`, "1")

	env.ExecClickHouse("drop table %s", env.Table("purchases"))
	_, err = env.TryListMembers(`{"not": ` + tagARule + `}`)
	require.ErrorContains(t, err, `source "purchases": ClickHouse has no table`)
	env.ExecSQL("call audience.remove_source('purchases')")
	env.ExpectMembers(`{"not": `+tagARule+`}`, "2", "3", "4")
}

func TestSource_RejectsInvalidTablesAndExpressions(t *testing.T) {
	env := newFourClientFixture(t)
	for call, expectedError := range map[string]string{
		"add_source('x', $1, 'nope', 'id')":                      "ClickHouse has no table",
		"add_source('x', $1, 'people', 'ID')":                    `has no column "ID"`,
		"add_source('x', $1, 'purchases', 'amount')":             `the client column "amount" is of type Decimal(18, 2)`,
		"add_source('x', $1, 'people', 'id', 'tag')":             `the time column "tag" is of type Nullable(String)`,
		"define_column('people', 'tag', $1 || '1')":              `has a column "tag" already`,
		"define_column('people', 'x', $1 || '_nope + 1')":        `the expression of column "x" cannot be used`,
		"define_column('people', 'x', left($1, 0) || 'max(id)')": `the expression of column "x" cannot be used`,
	} {
		_, err := env.PG.Exec(t.Context(), "call audience."+call, env.Database)
		assert.ErrorContains(t, err, expectedError, call)
	}
}
