package sqlgen

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAddZoneArguments_ChangesOnlyCallsWithoutZone(t *testing.T) {
	for expression, expected := range map[string]string{
		"toHour(toDateTime(ts))":                   "toHour(toDateTime(ts, Z))",
		"toDateTime(if(a, [1, 2][1], f(3, 4)))":    "toDateTime(if(a, [1, 2][1], f(3, 4)), Z)",
		"toDateTime64(toDateTime (ts), 3)":         "toDateTime64(toDateTime (ts, Z), 3, Z)",
		"NOW( ) - now64()":                         "NOW( Z) - toTimeZone(now64(), Z)",
		"age('year', born, today())":               "age('year', born, toDate(now(Z)))",
		"parseDateTime64BestEffortOrNull(s)":       "parseDateTime64BestEffortOrNull(s, 3, Z)",
		"toDateTime(ts, 'UTC') < now('UTC')":       "toDateTime(ts, 'UTC') < now('UTC')",
		"concat('now() \\' (', `today()`) /* ( */": "concat('now() \\' (', `today()`) /* ( */",
		"toDateTime(s || ',' -- now(\n)":           "toDateTime(s || ',' -- now(\n, Z)",
	} {
		assert.Equal(t, expected, addZoneArguments(tokenRegexp.FindAllString(expression, -1), "Z"))
	}
}
