package clickhouse

import "slices"

// pinnedSetting overrides a value from the DSN or from the user's profile.
type pinnedSetting struct {
	name, value string
	severity    severity
}

// severity is the consequence if a constraint of the user's profile rejects a pinned value.
type severity int

const (
	// optional: Muster works with the profile's value.
	optional severity = iota
	// advisory: some queries may fail, but none returns a wrong result. [Store.CheckSettings] fails.
	advisory
	// required: a result could be wrong or a row lost, so the connection is refused.
	required
)

func pinSettings(severity severity, value string, names ...string) []pinnedSetting {
	settings := make([]pinnedSetting, len(names))
	for i, name := range names {
		settings[i] = pinnedSetting{name, value, severity}
	}
	return settings
}

// resultSettings decide how a query is parsed and which rows and blocks of its result
// are sent. Even the query that reads system.settings needs them.
var resultSettings = slices.Concat(
	pinSettings(required, "clickhouse", "dialect"),
	pinSettings(required, "0", "limit", "offset", "extremes", "use_query_cache", "discard_query_data"),
	pinSettings(required, "", "additional_result_filter", "implicit_table_at_top_level"),
	pinSettings(required, "{}", "additional_table_filters"),
	pinSettings(required, "throw", "result_overflow_mode"),
	// Muster streams whole columns, which limits meant for interactive output would reject.
	pinSettings(advisory, "0", "max_result_rows", "max_result_bytes"),
)

// limitsByOverflowMode lists the limits that each overflow mode applies to. Every mode is pinned
// to "throw". A limit that was configured to throw stays in force. One that was configured to
// truncate was never meant to fail a query, and is removed.
var limitsByOverflowMode = map[string][]string{
	"distinct_overflow_mode":     {"max_rows_in_distinct", "max_bytes_in_distinct"},
	"group_by_overflow_mode":     {"max_rows_to_group_by"},
	"join_overflow_mode":         {"max_rows_in_join", "max_bytes_in_join"},
	"read_overflow_mode":         {"max_rows_to_read", "max_bytes_to_read"},
	"read_overflow_mode_leaf":    {"max_rows_to_read_leaf", "max_bytes_to_read_leaf"},
	"set_overflow_mode":          {"max_rows_in_set", "max_bytes_in_set"},
	"sort_overflow_mode":         {"max_rows_to_sort", "max_bytes_to_sort"},
	"timeout_overflow_mode":      {"max_execution_time"},
	"timeout_overflow_mode_leaf": {"max_execution_time_leaf"},
	"transfer_overflow_mode":     {"max_rows_to_transfer", "max_bytes_to_transfer"},
}

// pinnedSettings apply to every query, as far as the server has them.
var pinnedSettings = slices.Concat(
	resultSettings,

	// Which rows of a table are read.
	pinSettings(required, "0", "final", "apply_mutations_on_fly", "partial_result_on_first_cancel",
		"optimize_trivial_approximate_count_query", "optimize_using_constraints", "optimize_substitute_columns",
		"optimize_append_index", "ignore_cold_parts_seconds", "prefer_warmed_unmerged_parts_seconds",
		"external_storage_max_read_rows", "external_storage_max_read_bytes", "stream_like_engine_allow_direct_select",
		"s3_ignore_file_doesnt_exist", "azure_ignore_file_doesnt_exist", "hdfs_ignore_file_doesnt_exist",
		"engine_file_empty_if_not_exists", "input_format_allow_errors_num", "input_format_allow_errors_ratio",
		"iceberg_snapshot_id", "iceberg_timestamp_ms"),
	pinSettings(required, "-1", "delta_lake_snapshot_version"),
	pinSettings(required, "1", "apply_deleted_mask", "apply_patch_parts", "checksum_on_read"),

	// FINAL must see every version of a row before a filter removes any.
	pinSettings(required, "0", "do_not_merge_across_partitions_select_final", "optimize_move_to_prewhere_if_final",
		"use_skip_indexes_if_final"),
	pinSettings(required, "1", "defer_partition_pruning_after_final", "apply_row_policy_after_final"),

	// Shards and replicas. Parallel replicas would read parts that the snapshot has not seen.
	pinSettings(required, "0", "skip_unavailable_shards", "fallback_to_stale_replicas_for_distributed_queries",
		"distributed_group_by_no_merge", "optimize_skip_unused_shards", "allow_experimental_parallel_reading_from_replicas",
		"automatic_parallel_replicas_mode", "parallel_replicas_count", "parallel_replica_offset", "make_distributed_plan"),
	pinSettings(required, "deny", "distributed_product_mode"),

	// Query semantics.
	pinSettings(required, "1", "allow_experimental_analyzer", "enable_global_with_statement", "enable_scopes_for_with_statement",
		"enable_positional_arguments", "single_join_prefer_left_table", "empty_result_for_aggregation_by_constant_keys_on_empty_set"),
	pinSettings(required, "0", "join_use_nulls", "any_join_distinct_right_table_keys", "join_any_take_last_row",
		"transform_null_in", "group_by_use_nulls", "aggregate_functions_null_for_empty", "empty_result_for_aggregation_by_empty_set",
		"prefer_column_name_to_alias", "asterisk_include_alias_columns", "asterisk_include_materialized_columns",
		"asterisk_include_virtual_columns", "describe_compact_output", "describe_include_subcolumns",
		"describe_include_virtual_columns", "enable_unaligned_array_join"),
	pinSettings(required, "ALL", "join_default_strictness", "intersect_default_mode", "except_default_mode"),
	pinSettings(required, "uniqExact", "count_distinct_implementation"),

	// What functions and conversions return.
	pinSettings(required, "", "session_timezone"),
	pinSettings(required, "0", "cast_keep_nullable", "cast_ipv4_ipv6_default_on_conversion_error",
		"enable_extended_results_for_datetime_functions", "least_greatest_legacy_null_behavior",
		"splitby_max_substrings_includes_remaining_string", "enable_named_columns_in_function_tuple",
		"formatdatetime_format_without_leading_zeros", "json_type_escape_dots_in_keys", "type_json_skip_invalid_typed_paths"),
	pinSettings(required, "1", "decimal_check_overflow", "geo_distance_returns_float64_on_float64_arguments",
		"precise_float_parsing", "function_locate_has_mysql_compatible_argument_order"),
	pinSettings(required, "ignore", "date_time_overflow_behavior"),
	pinSettings(required, "best_effort", "cast_string_to_date_time_mode", "date_time_input_format"),
	pinSettings(advisory, "enable", "short_circuit_function_evaluation"),

	// How values are encoded in text and in the native protocol.
	pinSettings(required, "simple", "date_time_output_format"),
	pinSettings(required, "true", "bool_true_representation"),
	pinSettings(required, "false", "bool_false_representation"),
	pinSettings(required, "0", "low_cardinality_allow_in_native_format", "output_format_decimal_trailing_zeros",
		"date_time_64_output_format_cut_trailing_zeros_align_to_groups_of_thousands",
		"output_format_json_quote_64bit_integers", "output_format_json_quote_64bit_floats", "output_format_json_quote_decimals",
		"output_format_json_quote_denormals", "output_format_json_array_of_rows", "output_format_json_map_as_array_of_tuples",
		"output_format_json_validate_utf8", "output_format_native_encode_types_in_binary_format",
		"input_format_native_decode_types_in_binary_format", "show_table_uuid_in_table_create_query_if_not_nil"),
	pinSettings(required, "1", "output_format_json_named_tuples_as_objects"),
	pinSettings(required, "state", "aggregate_function_input_format"),

	// An acknowledged insert is stored, even if an identical block was stored before.
	pinSettings(required, "0", "insert_deduplicate", "async_insert_deduplicate", "deduplicate_blocks_in_dependent_materialized_views",
		"materialized_views_ignore_errors", "implicit_transaction"),
	pinSettings(required, "disable", "deduplicate_insert", "deduplicate_insert_select"),
	pinSettings(required, "", "insert_deduplication_token"),
	pinSettings(required, "1", "wait_for_async_insert", "fsync_metadata", "input_format_defaults_for_omitted_fields"),
	// Where async_insert cannot be turned off, an insert that exceeds async_insert_max_data_size is still synchronous.
	pinSettings(optional, "0", "async_insert"),
	pinSettings(optional, "1", "async_insert_max_data_size", "send_profile_events"),

	// DDL semantics.
	pinSettings(required, "0", "data_type_default_nullable", "create_if_not_exists", "ignore_drop_queries_probability",
		"replace_running_query", "alter_partition_verbose_result"),
	pinSettings(required, "heavy", "alter_update_mode"),
	// In a Replicated database, any other table would exist on every replica and be empty on all but one.
	pinSettings(optional, "1", "database_replicated_allow_only_replicated_engine"),

	// Guards against unindexed queries, which would reject the scans that build the index.
	pinSettings(advisory, "0", "force_index_by_date", "force_primary_key", "force_optimize_projection",
		"force_optimize_skip_unused_shards", "enforce_strict_identifier_format", "validate_enum_literals_in_operators",
		"optimize_throw_if_noop"),
	pinSettings(advisory, "", "force_optimize_projection_name"),
	pinSettings(advisory, "1", "allow_non_metadata_alters"),
)

// performanceSettings are those of a single query that are omitted where the profile makes them constant.
var performanceSettings = []string{
	"local_filesystem_read_method", "max_threads", "optimize_aggregation_in_order", "optimize_move_to_prewhere",
	"query_plan_join_swap_table", "send_profile_events", "use_query_condition_cache", "join_algorithm", "max_block_size",
}

// unpinnableSettings make queries fail, and no query can override them.
var unpinnableSettings = slices.Concat(
	pinSettings(advisory, "0", "readonly"),
	pinSettings(advisory, "1", "allow_ddl"),
	pinSettings(advisory, "", "force_data_skipping_indices"),
)
