package audience_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/oracle"
	"github.com/muster-engine/muster/tests/testenv"
)

// FuzzRule checks that any JSON is either rejected by the compiler, with a path, or evaluated.
// It must never cause an error in ClickHouse or in a built-in function of Postgres.
func FuzzRule(f *testing.F) {
	env := testenv.New(f)
	dataset := oracle.NewDataset(7, 10)
	dataset.Install(env, oracle.Shape{})
	dataset.AddEvents(env, oracle.Shape{}, 40)
	dataset.AddPeople(env, dataset.Clients)
	env.ExecSQL("update tq.setting set attempts = 1")
	for range 12 {
		f.Add(dataset.NewRule(1).JSON, uint16(dataset.IntN(1000)), uint8(dataset.IntN(100)))
	}
	f.Fuzz(func(t *testing.T, rule string, index uint16, valueIndex uint8) {
		rule = replaceScalar(rule, int(index), edgeCaseValues[int(valueIndex)%len(edgeCaseValues)])
		if _, err := env.PG.Exec(t.Context(), "select $1::text::jsonb", rule); err != nil {
			return
		}
		_, err := env.PG.Exec(t.Context(), "call audience.count($1)", rule)
		if pgError, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(pgError.Message, "$") {
			return
		}
		require.NoError(t, err, rule)
	})
}

var edgeCaseValues = []string{
	`null`, `true`, `0`, `-1`, `0.5`, `1e38`, `-1e38`, `1e-24`, `1e400`, `18446744073709551616`, `""`, `"'\\"`, `"*"`, `"%"`, `[]`, `{}`, `[null]`, `[[]]`,
	`"0000-01-01"`, `"0001-01-01"`, `"1899-12-31"`, `"2300-01-01"`, `"9999-12-31"`, `"300 years"`, `"in 300 years"`, `"999999 hours"`,
	`"2024-02-01 00:00:00.123456789"`, `"9999-12-31 23:59:59"`, `"at"`, `"born"`, `"tag"`, `"props"`, `"props.size"`, `"lat"`, `"id"`, `"people"`, `"codes"`,
	`{"max": "at"}`, `{"avg": "qty"}`, `{"lookup": "people", "column": "born"}`, `{"lookup": "events", "column": "amount"}`,
}

// replaceScalar replaces one scalar of rule, chosen by index, with value. Mutating bytes would rarely produce valid JSON.
func replaceScalar(rule string, index int, value string) string {
	var spans [][2]int
	decoder := json.NewDecoder(strings.NewReader(rule))
	for start := 0; ; start = int(decoder.InputOffset()) {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		end := int(decoder.InputOffset())
		if _, isBracket := token.(json.Delim); !isBracket && !strings.HasPrefix(rule[end:], ":") {
			spans = append(spans, [2]int{end - len(strings.TrimLeft(rule[start:end], ":, ")), end})
		}
	}
	if len(spans) == 0 {
		return rule
	}
	span := spans[index%len(spans)]
	return rule[:span[0]] + value + rule[span[1]:]
}
