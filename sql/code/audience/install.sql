-- Schema audience: sources, rules and gathers. It stands on schema tq.

{{ template "settings.sql" . }}
{{ template "flush_commit.sql" . }}

{{ template "rule/validation.sql" . }}
{{ template "rule/parse_rule.sql" . }}
{{ template "rule/parse_day.sql" . }}
{{ template "rule/compile_during.sql" . }}
{{ template "rule/find_column.sql" . }}
{{ template "rule/compile_source.sql" . }}
{{ template "rule/compile_value.sql" . }}
{{ template "rule/compile_anniversary.sql" . }}
{{ template "rule/compile_lookup.sql" . }}
{{ template "rule/compile_key_dates.sql" . }}
{{ template "rule/compile_predicate.sql" . }}
{{ template "rule/compile_near.sql" . }}
{{ template "rule/compile_where.sql" . }}
{{ template "rule/compile_rows.sql" . }}
{{ template "rule/compile_term.sql" . }}
{{ template "rule/compile_threshold_term.sql" . }}
{{ template "rule/compile_rank.sql" . }}
{{ template "rule/compile_having.sql" . }}
{{ template "rule/compile_each.sql" . }}
{{ template "rule/compile_condition.sql" . }}
{{ template "rule/compile_sequence.sql" . }}
{{ template "rule/compile_group.sql" . }}
{{ template "rule/compile_sample.sql" . }}
{{ template "rule/compile_set.sql" . }}
{{ template "rule/population.sql" . }}
{{ template "rule/compile.sql" . }}

{{ template "gather/tasks.sql" . }}
{{ template "gather/gather.sql" . }}
{{ template "gather/explain.sql" . }}
{{ template "gather/funnel.sql" . }}

{{ template "source/find_source.sql" . }}
{{ template "source/record_source.sql" . }}
{{ template "source/update_source.sql" . }}
{{ template "source/delete_source.sql" . }}
{{ template "source/set_population.sql" . }}
{{ template "source/add_source.sql" . }}
{{ template "source/define_column.sql" . }}
{{ template "source/index_source.sql" . }}
{{ template "source/index_status.sql" . }}

{{ template "load/lock_load.sql" . }}
{{ template "load/has_loaded.sql" . }}
{{ template "load/begin_load.sql" . }}
{{ template "load/recover_load.sql" . }}
{{ template "load/record_load.sql" . }}
{{ template "load/end_load.sql" . }}

{{ template "event/find_event_source.sql" . }}
{{ template "event/begin_event_ingest.sql" . }}
{{ template "event/record_promotion.sql" . }}

{{ template "dictionary/reserve_numbers.sql" . }}
{{ template "set/catalog.sql" . }}
{{ template "set/clean_up.sql" . }}

{{ template "monitor/find_process.sql" . }}
{{ template "monitor/timeline.sql" . }}
{{ template "monitor/activity.sql" . }}
{{ template "monitor/metrics.sql" . }}
{{ template "token/create_token.sql" . }}
{{ template "token/check_column_scope.sql" . }}
{{ template "token/valid_token.sql" . }}
{{ template "token/revoke_token.sql" . }}

{{ template "refresh/find_audience.sql" . }}
{{ template "refresh/compile_audience.sql" . }}
{{ template "refresh/dependencies.sql" . }}
{{ template "refresh/define.sql" . }}
{{ template "refresh/refresh.sql" . }}
{{ template "refresh/publish.sql" . }}
{{ template "refresh/guard.sql" . }}
{{ template "refresh/suppress.sql" . }}
{{ template "refresh/schedule.sql" . }}
{{ template "refresh/maintenance.sql" . }}
{{ template "refresh/warm_up.sql" . }}

{{ template "list/find_list.sql" . }}
{{ template "list/compile_list.sql" . }}
{{ template "list/suppression.sql" . }}
{{ template "list/commit_list.sql" . }}
{{ template "list/remove_list.sql" . }}
{{ template "list/request.sql" . }}
{{ template "list/put_list.sql" . }}
{{ template "list/mark_contacts.sql" . }}
{{ template "list/compact_lists.sql" . }}

{{ template "delivery/export_selection.sql" . }}
{{ template "delivery/check_destination.sql" . }}
{{ template "delivery/schedule_delivery.sql" . }}
{{ template "delivery/deliver.sql" . }}
{{ template "delivery/destination.sql" . }}
{{ template "delivery/subscribe.sql" . }}
{{ template "delivery/status.sql" . }}
{{ template "feed/feed.sql" . }}
{{ template "feed/feed_ids.sql" . }}

{{ template "erase/erase.sql" . }}
{{ template "erase/suppress_erased_clients.sql" . }}
{{ template "erase/redact_texts.sql" . }}
{{ template "erase/purge.sql" . }}

{{ template "analysis/overlap.sql" . }}
{{ template "analysis/submit_analysis.sql" . }}
{{ template "analysis/breakdown.sql" . }}
{{ template "analysis/lookup.sql" . }}

{{ template "restore/reconcile.sql" . }}

{{ template "roles.sql" . }}
{{ template "privileges.sql" . }}
