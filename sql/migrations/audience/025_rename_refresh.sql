alter sequence audience.ticket_seq rename to snapshot_sequence;
alter table audience.held_refresh rename ticket to sequence_number;
alter table audience.publishing rename suppression_ticket to suppression_sequence_number;
alter table audience.source_lag rename marks to high_watermarks;

comment on column audience.audience.last_process_id is
  'The refresh of date_refreshed. It read the data between the values seen_from and seen_until of audience.snapshot_sequence.';
comment on column audience.publishing.suppression_sequence_number is
  'The value of audience.snapshot_sequence when suppression_inputs was first seen. A refresh with an earlier snapshot must retry.';

-- A view depends on this one.
alter function audience.rule_parts(jsonb) rename to list_rule_nodes;

drop trigger follow_time_zone on audience.settings;
drop function audience.base, audience.fence, audience.hold, audience.suspicion, audience.find_held, audience.record_marks,
  audience.start_tending, audience.next_night, audience.follow_time_zone;
