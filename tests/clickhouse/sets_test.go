package clickhouse_test

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"strconv"
	"testing"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/tests/testenv"
)

// padValues appends count values that format makes from numbers above one million.
func padValues(values []string, format string, count int) []string {
	for i := range count {
		values = append(values, fmt.Sprintf(format, 1_000_000+i))
	}
	return values
}

func TestRule_InWith140000Values(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("orders", "", "(id UInt64, sku Int64, code String) engine = MergeTree order by id")
	env.ExecClickHouse("insert into %s select number, number * 70000, concat('c', toString(number * 70000)) from numbers(1, 3)", env.Table("orders"))
	numbers, codes := make([]int, 140_000), make([]string, 140_000)
	for i := range numbers {
		numbers[i], codes[i] = i+1, "c"+strconv.Itoa(i+1)
	}
	numbersJSON, err := json.Marshal(numbers)
	require.NoError(t, err)
	codesJSON, err := json.Marshal(codes)
	require.NoError(t, err)
	env.ExecSQL("update audience.settings set use_index = false")
	assert.Equal(t, []string{"1", "2"}, env.ListMembers(fmt.Sprintf(`{"source": "orders", "where": {"sku": {"in": %s}}}`, numbersJSON)))
	env.ExecSQL("update audience.settings set use_index = true")
	assert.Equal(t, []string{"3"}, env.ListMembers(fmt.Sprintf(`{"source": "orders", "where": {"code": {"not_in": %s}}}`, codesJSON)))
}

func TestParams_LargeSetMatchesLikeSmallSet(t *testing.T) {
	t.Parallel()
	store := openStore(t, testenv.NewClickHouse(t))
	table := store.Table("rows")
	require.NoError(t, store.Exec(t.Context(), "create table "+table+
		" (id UInt8, big UInt64, text Nullable(String), label LowCardinality(String), ratio Float32, key UUID) order by id", nil))
	const text, key = "it's a \\ \\t\t\n\r\x00 \xff ☃", "00000000-0000-4000-8000-000000000001"
	var params clickhouse.Params
	require.NoError(t, store.Exec(t.Context(), fmt.Sprintf("insert into %s select 44, 18446744073709551615, %s, 'a', 0.1, toUUID('%s')"+
		" union all select 2, 1, null, 'b', 0.2, generateUUIDv4()", table, params.Text(text), key), params))

	for _, test := range []struct {
		condition, elementType, padding string
		isQuoted                        bool
		values, expected                []string
	}{
		{"id in %s", "Int64", "%d", false, []string{"300", "-212", "2"}, []string{"2"}},
		{"big in %s", "Int64", "%d", false, []string{"-1", "1"}, []string{"2"}},
		{"big not in %s", "Int256", "%d", false, []string{"-1", "1"}, []string{"44"}},
		{"ratio in %s", "Float32", "%d", false, []string{"0.1"}, []string{"44"}},
		{"text in %s", "String", "%d", true, []string{text, ""}, []string{"44"}},
		{"label in %[1]s or text in %[1]s", "String", "%d", true, []string{"b"}, []string{"2"}},
		{"label in %[1]s and has(%[1]s, label)", "String", "%d", true, []string{"b"}, []string{"2"}},
		{"label in (select lower(arrayJoin(%s)))", "String", "%d", true, []string{"A"}, []string{"44"}},
		{"key in %s", "UUID", "00000000-0000-4000-8000-%012d", true, []string{key}, []string{"44"}},
	} {
		for _, paddingCount := range []int{0, 5000} {
			var params clickhouse.Params
			addArray := params.Numbers
			if test.isQuoted {
				addArray = params.Quoted
			}
			condition := fmt.Sprintf(test.condition, addArray(test.elementType, padValues(test.values, test.padding, paddingCount)))
			ids, err := store.SelectStrings(t.Context(), "select toString(id) from "+table+" where "+condition, params)
			require.NoError(t, err, condition)
			assert.Equal(t, test.expected, ids, "%s with %d more values", condition, paddingCount)
		}
	}

	t.Run("mutation", func(t *testing.T) {
		var params clickhouse.Params
		ids := params.Numbers("Int64", padValues([]string{"2"}, "%d", 5000))
		require.NoError(t, store.Exec(t.Context(), "alter table "+table+" delete where id in "+ids+" settings mutations_sync = 1", params))
		assert.Equal(t, "[44]", queryValue(t, store, "select toString(groupArray(id)) from "+table))
	})
}

func TestParams_LargeSetStillPrunes(t *testing.T) {
	t.Parallel()
	store := openStore(t, testenv.NewClickHouse(t))
	table := store.Table("rows")
	require.NoError(t, store.Exec(t.Context(), "create table "+table+
		" (id UInt32) partition by intDiv(id, 50000) order by id settings index_granularity = 1000 as select number from numbers(200000)", nil))
	part := queryValue(t, store, "select min(_part) from "+table)
	var params clickhouse.Params
	for condition, maxRowCount := range map[string]uint64{
		"_part in " + params.Texts(padValues([]string{part}, "%d", 5000)):        50_010,
		"id in " + params.Numbers("Int64", padValues([]string{"7"}, "%d", 5000)): 1010,
	} {
		var rowCount uint64
		require.NoError(t, store.Do(t.Context(), ch.Query{
			Body: "select toUInt64(sum(id)) from " + table + " where " + condition, Parameters: params,
			Result: proto.Results{{Data: new(proto.ColUInt64)}},
			OnProgress: func(_ context.Context, progress proto.Progress) error {
				rowCount += progress.Rows
				return nil
			},
		}))
		assert.Positive(t, rowCount, condition)
		assert.LessOrEqual(t, rowCount, maxRowCount, condition)
	}
}
