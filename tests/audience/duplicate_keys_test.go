package audience_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseRule_EveryRoutineRefusesDuplicateKeys(t *testing.T) {
	env := newFourClientFixture(t)
	const rule = `{"source": "purchases", "where": {"amount": {"gt": 100}, "amount": {"lt": 200}}}`
	for _, statement := range []string{
		"select audience.gather('%s')", "call audience.count('%s')", "select audience.define('x', '%s')",
		"select audience.submit_explain('%s')", "call audience.explain('%s')",
		"select audience.submit_funnel('%s')", "call audience.funnel('%s')",
		"select audience.submit_lookup('1', '%s')", "call audience.lookup('1', '%s')",
		"select audience.submit_overlap('[%[1]s, %[1]s]')", "call audience.overlap('[%[1]s, %[1]s]')",
		"select audience.submit_breakdown('%s', 'people', 'tag')", "call audience.breakdown('%s', 'people', 'tag')",
		"call audience.count('%s'::json)", "call audience.count(rule => '%s'::text)",
	} {
		_, err := env.PG.Exec(t.Context(), fmt.Sprintf(statement, rule))
		assert.ErrorContains(t, err, `.where.amount: the key "amount" is given twice`, statement)
	}
}

func TestParseRule_ReportsPathOfDuplicateKey(t *testing.T) {
	env := newFourClientFixture(t)
	var manyKeys strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&manyKeys, `"k%d": 1, `, i)
	}
	for rule, expectedPath := range map[string]string{
		`{"not": 1, "n\u006ft": 2}`:                                  `$.not`,
		`{"all": [{"a": [1, 2]}, "x,y", {"a b": {"c": 1, "c": 1}}]}`: `$.all[2]."a b".c`,
		`{"a": "\\", "b\"": ":", "b\"" : "{"}`:                       `$."b\""`,
		`{"where": {` + manyKeys.String() + `"k7": 1}}`:              `$.where.k7`,
	} {
		_, err := env.PG.Exec(t.Context(), "select audience.gather($1)", rule)
		var pgError *pgconn.PgError
		require.ErrorAs(t, err, &pgError)
		assert.Regexp(t, `^\Q`+expectedPath+`\E: the key .* is given twice$`, pgError.Message)
		assert.Equal(t, "22023", pgError.Code)
	}
}

func TestParseRule_CommandsPassDuplicateKeysToPostgres(t *testing.T) {
	env := newFourClientFixture(t)
	const rule = `{"source": "nope", "source": "people"}`
	for _, arguments := range [][]string{
		{"members", rule}, {"overlap", tagARule, rule}, {"breakdown", rule, "people", "tag"}, {"audience", "define", "x", rule},
	} {
		assert.Contains(t, env.RunMusterExpectingError(arguments...), `the key "source" is given twice`, arguments[0])
	}
}

func TestParseRule_AcceptsEveryArgumentType(t *testing.T) {
	env := newFourClientFixture(t)
	const rule = `{"any": [` + tagARule + `, {"source": "people", "where": {"tag": {"in": ["\\", "\":", "\\\": {", ""]}}}]}`
	for _, argument := range []string{"$1", "$1::text", "$1::varchar", "$1::json", "$1::jsonb"} {
		assert.Equal(t, 1, env.QueryValue[int]("call audience.count("+argument+")", rule), argument)
	}
	assert.Equal(t, 1, env.QueryValue[int]("call audience.count('"+rule+"')"))
	assert.Equal(t, 1, env.QueryValue[int]("call audience.count($1)", json.RawMessage(rule)))

	env.ExecSQL("select audience.define('tagged', $1)", rule)
	env.ExecSQL("select audience.define('tagged', description => 'a')")
	env.ExecSQL("select audience.define('tagged', null, min_change => 0.5)")
	assert.JSONEq(t, rule, env.QueryValue[string]("select rule::text from audience.audience"))
}
