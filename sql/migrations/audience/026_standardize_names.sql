-- Gives internal objects standard technical names, and marks the tables that users do not read as internal.

-- "create or replace" cannot rename parameters, so the snapshot recreates these.
drop function audience.commit_numbers, audience.compile_contacts, audience.retire_outdated_sets;
drop function audience.begin_delivery;
drop function audience.record_promotion;
drop function audience.find_key;

-- Renaming preserves grants and dependent views.
alter routine audience.compare rename to compare_numbers;
alter routine audience.compile_bound rename to parse_split_bound;
alter routine audience.compile_draw rename to compile_sample;
alter routine audience.compile_everybody rename to compile_population;
alter routine audience.compile_other_term rename to compile_threshold_term;
alter routine audience.compile_test rename to compile_predicate;
alter routine audience.contact_index_tasks rename to build_contact_index_tasks;
alter routine audience.day_number rename to to_day_number;
alter routine audience.is_within_everybody rename to is_within_population;
alter routine audience.names_clients rename to identifies_clients;
alter routine audience.note_contacts rename to record_contact_column_change;
alter routine audience.note_suppression rename to record_suppression_change;
alter routine audience.path_to rename to append_path;
alter routine audience.refuse_to_drop_delivered rename to reject_removal_with_subscribers;
alter routine audience.refuse_to_release rename to raise_unsuppress_error;
alter routine audience.submit_question rename to submit_analysis;
alter trigger note_contacts on audience.source_contacts rename to record_contact_column_change;
alter trigger refuse_to_drop_delivered on audience.audience rename to reject_removal_with_subscribers;
alter routine audience.batches_to_merge rename to select_batches_to_merge;
alter routine audience.begin_intake rename to begin_event_ingest;
alter routine audience.column_json rename to compile_column;
alter routine audience.column_spec rename to build_column_spec;
alter routine audience.descend rename to increment_depth;
alter routine audience.destination_selection rename to compile_destination_selection;
alter routine audience.due_erasures rename to list_due_erasures;
alter routine audience.erasure_scope rename to get_erasure_scope;
alter routine audience.excerpt rename to format_excerpt;
alter routine audience.expect rename to expect_type;
alter routine audience.export_selection rename to compile_export_selection;
alter routine audience.follow_list_request rename to get_list_request_progress;
alter routine audience.forget_source rename to delete_source;
alter routine audience.gather_tasks rename to build_gather_tasks;
alter routine audience.is_rewound rename to is_postgres_behind;
alter routine audience.list_defaults rename to get_list_defaults;
alter routine audience.list_report rename to get_list_report;
alter routine audience.next_position rename to allocate_position;
alter routine audience.note_purge rename to record_purge;
alter routine audience.reconcile rename to reconcile_counters;
alter routine audience.refuse rename to raise_rule_error;
alter routine audience.refuse_removal_if_used rename to reject_removal_if_used;
alter routine audience.settle_list_request rename to finish_list_request;
alter routine audience.sources_with_sets rename to list_sources_with_sets;
alter routine audience.suppress rename to subtract_suppressed;
alter routine audience.suppression_tasks rename to build_suppression_tasks;
alter routine audience.task rename to build_task;
alter routine audience.tend rename to run_maintenance;
alter routine audience.tend_deliveries rename to maintain_deliveries;
alter trigger refuse_removal_if_used on audience.audience rename to reject_removal_if_used;
alter trigger refuse_removal_if_used on audience.list rename to reject_removal_if_used;
alter trigger refuse_removal_if_used on audience.source rename to reject_removal_if_used;

-- Table comments
comment on table audience.settings is 'The installation''s settings, in a single row. Change them with UPDATE.';
comment on table audience.source is 'The ClickHouse tables and views that rules can refer to.';
comment on table audience.stored_set is 'The catalog of the client sets that are stored in ClickHouse.';
comment on table audience.load is 'The files whose rows each loaded source currently contains.';
comment on table audience.list is 'The lists of client ids, phone numbers, e-mail addresses or hashes that rules can refer to.';
comment on table audience.list_request is 'The list changes that were requested from SQL, with the receipt or error of each finished one.';
comment on table audience.erasure is 'One row per erasure request, with its progress. date_erased is set when it is complete.';
comment on table audience.audience is 'The audiences: named rules whose members are published as versions. Change them with audience.define.';
comment on table audience.version is
  'The published versions of each audience. Rows are immutable. Each publication notifies the channel audience_published.';
comment on table audience.dropped is 'The dropped audiences, with the feed position of each drop. Their versions are deleted.';
comment on table audience.dependency is 'The sources, lists and audiences that each audience''s rule refers to, which cannot be removed.';
comment on table audience.activation is 'The pending activations, before each of which an audience is refreshed. See audience.set_activation.';
comment on table audience.source_lag is 'The maximum lag of each source that is expected to receive rows continually. See audience.set_max_lag.';
comment on table audience.destination is 'The targets that audiences are delivered to. The administrator creates them with audience.add_destination.';
comment on table audience.token is 'The names, scopes and expiry times of the HTTP API''s tokens. Only a hash of each token is stored.';
comment on table audience.dictionary is
  'Internal. The valid client numbers in ClickHouse: those below committed, except for the gaps that abandoned attempts left.';
comment on table audience.role_member is 'Internal. The role of each grantee, so that an upgrade can grant new privileges.';
comment on table audience.pending_load is 'Internal. The loads that may have a staging table in ClickHouse.';
comment on table audience.list_batch is 'Internal. A batch of a list''s entries in ClickHouse. A list is the union of its batches.';
comment on table audience.list_intake is 'Internal. The process that will read the pending list additions, if there is one.';
comment on table audience.suppression is 'Internal. A single row, whose version increases with every suppression change.';
comment on table audience.suppression_request is 'Internal. The pending process that will enforce suppression, which further changes share.';
comment on table audience.erased is 'Internal. A single row: the set of all erased clients, the key for their digests, and counters.';
comment on table audience.erased_digest is 'Internal. A prefix of the keyed SHA-256 of each erased id. Such an id is never numbered again.';
comment on table audience.publishing is 'Internal. A single row, whose lock serializes publication.';
comment on table audience.held_refresh is 'Internal. The refresh of each audience that awaits approval. audience.held shows them.';
comment on table audience.subscription is 'Internal. The delivery state of each destination and audience. audience.delivery_status shows it.';
comment on table audience.feed_page is 'Internal. The pages for callers of audience.feed_ids. A task result would retain the ids for weeks.';
comment on table audience.promoted_key is 'Internal. The columns that ClickHouse computes from a key of a Map or JSON column.';

-- Relations and columns
alter view audience.asked_condition rename to condition_usage;

alter table audience.publishing rename to publication_state;
alter table audience.publication_state rename forgotten_position to expired_position;
alter index audience.publishing_has_one_row rename to publication_state_has_one_row;

alter table audience.promoted_key rename bag to properties_column;

alter table audience.subscription rename held_set to acknowledged_set;
alter table audience.subscription rename doubtful_set to unacknowledged_set;
comment on column audience.subscription.acknowledged_set is
  'The members at the destination after the last complete delivery: that version, minus clients suppressed since its publication.';
comment on column audience.subscription.unacknowledged_set is
  'The clients that an unfinished delivery may have changed. The next delivery repeats each of them.';
