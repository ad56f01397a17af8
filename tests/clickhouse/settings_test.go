package clickhouse_test

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// restrictiveSettings would each change the result of a query in assertExactResults, or reject it.
var restrictiveSettings = map[string]string{
	"limit": "1", "offset": "1", "extremes": "1", "use_query_cache": "1", "dialect": "kusto", "final": "1",
	"max_result_rows": "1", "result_overflow_mode": "break", "max_rows_to_read": "10", "read_overflow_mode": "break",
	"max_rows_to_read_leaf": "10", "read_overflow_mode_leaf": "break", "max_rows_to_group_by": "10", "group_by_overflow_mode": "any",
	"max_rows_in_distinct": "10", "distinct_overflow_mode": "break", "max_rows_in_set": "10", "set_overflow_mode": "break",
	"max_rows_in_join": "10", "join_overflow_mode": "break", "max_rows_to_sort": "10", "sort_overflow_mode": "break",
	"max_rows_to_transfer": "10", "transfer_overflow_mode": "break", "max_execution_time": "1000", "timeout_overflow_mode": "break",
	"additional_table_filters": "{'rows':'id > 5'}", "additional_result_filter": "0", "join_default_strictness": "ANY",
	"join_use_nulls": "1", "do_not_merge_across_partitions_select_final": "1", "apply_deleted_mask": "0",
	"aggregate_functions_null_for_empty": "1", "empty_result_for_aggregation_by_empty_set": "1", "count_distinct_implementation": "uniqHLL12",
	"session_timezone": "Asia/Tokyo", "force_index_by_date": "1", "force_primary_key": "1", "enable_analyzer": "0",
	"date_time_output_format": "iso", "output_format_decimal_trailing_zeros": "1", "bool_true_representation": "yes",
	"data_type_default_nullable": "1", "async_insert": "1", "wait_for_async_insert": "0", "insert_deduplication_token": "same",
	"optimize_move_to_prewhere_if_final": "1", "use_skip_indexes_if_final_exact_mode": "0", "max_block_size": "100",
}

// assertExactResults creates a table in st's database and queries it through both drivers.
func assertExactResults(t *testing.T, store *clickhouse.Store) {
	t.Helper()
	expand := strings.NewReplacer("$rows", store.Table("rows")).Replace
	for _, statement := range []string{
		`create table $rows (id UInt32, month UInt8, index by_month month type minmax) engine = ReplacingMergeTree(month)
			partition by month order by id settings non_replicated_deduplication_window = 100`,
		"insert into $rows select number, 1 from numbers(5001)",
		"insert into $rows select number, 2 from numbers(1000)",
		"delete from $rows where id = 5000",
	} {
		require.NoError(t, store.CH.Exec(t.Context(), expand(statement)), statement)
	}
	for query, expected := range map[string]string{
		"select toString(sum(1)) from $rows as rows":                                                "6000",
		"select toString(count(distinct id)) from $rows":                                            "5000",
		"select toString(count()) from (select distinct id from $rows)":                             "5000",
		"select toString(count()) from (select id from $rows group by id)":                          "5000",
		"select toString(sum(id)) from (select id from $rows order by -id limit 5999, 1)":           "0",
		"select toString(count()) from $rows where id in (select id from $rows)":                    "6000",
		"select toString(count()) from $rows as a join $rows as b using (id)":                       "8000",
		"select toString(count()) from $rows final":                                                 "5000",
		"select toString(count()) from $rows final where month = 1":                                 "4000",
		"select toString(sum(id)) from $rows where id > 9000":                                       "0",
		"select toTypeName(id) from $rows limit 1":                                                  "UInt32",
		"select toString(timezone() = serverTimezone())":                                            "1",
		"select formatRowNoNewline('CSV', toDateTime(0, 'UTC'), toDecimal32(1.5, 2), toBool(true))": `"1970-01-01 00:00:00",1.5,true`,
	} {
		assert.Equal(t, expected, queryValue(t, store, expand(query)), query)
	}
	ids, err := store.SelectStrings(t.Context(), expand("select toString(id) from $rows"), nil)
	require.NoError(t, err)
	assert.Len(t, ids, 6000)
}

func encodeSettings(settings map[string]string) string {
	values := url.Values{}
	for name, value := range settings {
		values.Set(name, value)
	}
	return values.Encode()
}

func TestSettings_DSNChangesNoResult(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"restrictive": encodeSettings(restrictiveSettings), "25.3": "compatibility=25.3", "25.8": "compatibility=25.8",
	} {
		t.Run(name, func(t *testing.T) {
			store := openStore(t, testenv.WithSettings(t, testenv.NewClickHouse(t), settings))
			assertExactResults(t, store)
			_, err := store.CheckSettings(t.Context())
			require.NoError(t, err)
		})
	}
}

func TestSettings_RunnerStoresNoTruncatedResult(t *testing.T) {
	t.Parallel()
	postgres, clickHouse := testenv.NewPostgres(t), testenv.NewClickHouse(t)
	env := testenv.NewOnServers(t, postgres, testenv.WithSettings(t, clickHouse, encodeSettings(restrictiveSettings)))
	env.StartRunner(server.Options{})
	env.CreateSource("orders", "", "(id UInt32, amount Int32) engine = MergeTree order by id as select number % 2000, 1 from numbers(3000)")
	for _, useIndex := range []bool{true, false} {
		env.ExecSQL("update audience.settings set use_index = $1", useIndex)
		assert.Len(t, env.ListMembers(`{"source": "orders"}`), 2000)
		assert.Len(t, env.ListMembers(`{"source": "orders", "having": {"sum": "amount", "gt": 1}}`), 1000)
	}
}

func TestSettings_LimitThatThrowsStaysInForce(t *testing.T) {
	t.Parallel()
	store := openStore(t, testenv.WithSettings(t, testenv.NewClickHouse(t), "max_rows_to_read=5000"))
	const query = "select toString(sum(number)) from numbers(10000)"
	_, columnErr := store.SelectStrings(t.Context(), query, nil)
	for _, err := range []error{columnErr, store.CH.Exec(t.Context(), query), store.CH.QueryRow(t.Context(), query).Scan(new(string))} {
		exception, ok := errors.AsType[*clickhouse.Error](err)
		require.True(t, ok, "%T: %v", err, err)
		assert.Equal(t, proto.ErrTooManyRows, exception.Code)
	}
	notes, err := store.CheckSettings(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"max_rows_to_read=5000"}, notes)
}

func TestSettings_UnknownSettingIsNotSent(t *testing.T) {
	t.Parallel()
	store := openStore(t, testenv.WithSettings(t, testenv.NewClickHouse(t), "setting_of_a_later_release=1"))
	assert.Equal(t, "1", queryValue(t, store, "select '1'"))
	require.NoError(t, store.Do(t.Context(), ch.Query{
		Body: "select 1", Result: proto.Results{{Data: new(proto.ColUInt8)}}, Settings: []ch.Setting{ch.SettingInt("another_unknown_setting", 1)},
	}))
	_, err := store.CheckSettings(t.Context())
	require.ErrorContains(t, err, "setting_of_a_later_release")
}

// formatUser returns the XML of a user without a password, whose profile has settings. Those in constants cannot be changed.
func formatUser(name string, settings map[string]string, constants ...string) string {
	var profile, constraints strings.Builder
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&profile, "<%s><![CDATA[%s]]></%[1]s>", setting, settings[setting])
	}
	for _, setting := range constants {
		fmt.Fprintf(&constraints, "<%s><readonly/></%[1]s>", setting)
	}
	return fmt.Sprintf("<profiles><%[1]s>%[2]s<constraints>%[3]s</constraints></%[1]s></profiles>"+
		"<users><%[1]s><no_password/><profile>%[1]s</profile><default_database>default</default_database></%[1]s></users>",
		name, &profile, &constraints)
}

// getUserDSN returns the DSN of a user from formatUser, and of a database with the user's name.
func getUserDSN(t *testing.T, server *embedded.ClickHouse, user string) string {
	t.Helper()
	dsn, err := url.Parse(server.DSN(user))
	require.NoError(t, err)
	dsn.User = url.User(user)
	return dsn.String()
}

func TestSettings_Profile(t *testing.T) {
	t.Parallel()
	clickHouseServer := newServer(t,
		formatUser("restricted", restrictiveSettings),
		formatUser("compatible", map[string]string{"compatibility": "25.3"}),
		formatUser("shard", map[string]string{"max_rows_to_read": "100", "read_overflow_mode": "break", "max_block_size": "100"}),
		formatUser("asynchronous", map[string]string{"async_insert": "1", "wait_for_async_insert": "0", "max_threads": "2"},
			"async_insert", "max_threads", "use_query_condition_cache"),
		formatUser("limit", map[string]string{"limit": "5"}, "limit"),
		formatUser("read_overflow_mode", map[string]string{"read_overflow_mode": "break"}, "read_overflow_mode"),
		formatUser("force_index_by_date", map[string]string{"force_index_by_date": "1"}, "force_index_by_date"),
		formatUser("max_result_rows", map[string]string{"max_result_rows": "100000"}, "max_result_rows"),
		formatUser("force_data_skipping_indices", map[string]string{"force_data_skipping_indices": "by_month"}),
		formatUser("readonly_1", map[string]string{"readonly": "1"}),
		formatUser("readonly_2", map[string]string{"readonly": "2"}))
	address, err := url.Parse(clickHouseServer.DSN(""))
	require.NoError(t, err)
	clickHouseServer.Config = fmt.Sprintf("<remote_servers><one><shard><replica><host>%s</host><port>%s</port><user>shard</user></replica></shard></one></remote_servers>",
		address.Hostname(), address.Port())
	require.NoError(t, clickHouseServer.Start(t.Context()))

	for _, user := range []string{"restricted", "compatible", "asynchronous"} {
		t.Run("works/"+user, func(t *testing.T) {
			env := testenv.NewOnServers(t, testenv.NewPostgres(t), getUserDSN(t, clickHouseServer, user))
			env.StartRunner(server.Options{})
			assertExactResults(t, env.Store)
			env.CreateSource("orders", "", "(id UInt32) engine = MergeTree order by id as select number from numbers(1, 3)")
			env.ExpectMembers(`{"source": "orders"}`, "1", "2", "3")
			_, err := env.CheckSettings(t.Context())
			require.NoError(t, err)
			assert.Equal(t, "0", queryValue(t, env.Store, "select toString(sum(value)) from system.events where event = 'AsyncInsertQuery'"))
		})
	}

	t.Run("a shard's profile does not truncate", func(t *testing.T) {
		store := openStore(t, clickHouseServer.DSN("default")+"?prefer_localhost_replica=0")
		require.NoError(t, store.Exec(t.Context(), "create table default.rows order by number as select number from numbers(50000)", nil))
		sums, err := store.SelectStrings(t.Context(), "select toString(sum(number)) from cluster(one, default.rows)", nil)
		if err == nil {
			assert.Equal(t, []string{"1249975000"}, sums)
		} else {
			assert.ErrorContains(t, err, "max_rows_to_read")
		}
	})

	for user, isRejected := range map[string]bool{
		"limit": true, "read_overflow_mode": true, "readonly_1": true,
		"force_index_by_date": false, "max_result_rows": false, "force_data_skipping_indices": false, "readonly_2": false,
	} {
		t.Run("is named/"+user, func(t *testing.T) {
			store, setting := openStore(t, getUserDSN(t, clickHouseServer, user)), strings.TrimRight(user, "_12")
			_, err := store.CheckSettings(t.Context())
			require.ErrorContains(t, err, setting)
			for _, err := range []error{store.Ping(t.Context()), store.CH.Ping(t.Context())} {
				if assert.Equal(t, isRejected, clickhouse.IsMisconfigured(err), err) && isRejected {
					assert.ErrorContains(t, err, setting)
				}
			}
		})
	}
}
