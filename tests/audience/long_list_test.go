package audience_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestIn_CountsWith140000Values(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("people", "", "(id UInt32, code UInt32, name String, p Map(String, String)) "+unpartitionedEngine)
	env.ExecClickHouse(`insert into %s select number, number * 50 as code, concat('n', toString(code)) as name, map('k', toJSONString([name]))
		from numbers(3000)`, env.Table("people"))
	// The values 0 to 139,999 are the codes of clients 0 to 2,799.
	for _, test := range []struct {
		column, op, value string
		expectedSize      int
	}{
		{"code", "in", "n", 2800},
		{"name", "not_in", "'n' || n", 200},
		{"p.k", "in", "'n' || n", 2800},
	} {
		rule := env.QueryValue[string](`select jsonb_build_object('source', 'people', 'where', jsonb_build_object($1::text,
			jsonb_build_object($2::text, jsonb_agg(`+test.value+`))))::text from generate_series(0, 139999) n`, test.column, test.op)
		for _, useIndex := range []bool{false, true} {
			env.ExecSQL("update audience.settings set use_index = $1", useIndex)
			assert.Equal(t, test.expectedSize, env.QueryValue[int]("call audience.count($1)", rule), "%s, use_index %v", test.column, useIndex)
		}
	}
}
