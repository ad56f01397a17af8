-- The state machine of a load, which sql/code/audience/load describes.

create type audience.load_state as enum ('staging', 'publishing', 'rolling_back', 'finished');
create type audience.load_method as enum ('rename', 'exchange', 'attach');
create type audience.load_recovery as enum ('record', 'roll_back', 'clean_up');

-- A row of an earlier release counts as publishing. If its table_uuid is null, recovery finds that nothing was published.
alter table audience.pending_load
  add state audience.load_state not null default 'publishing',
  add backup_row_count bigint not null default 0,
  add email_case text;

alter table audience.load add email_case text constraint email_case_is_known check (email_case in ('fold', 'keep'));

comment on column audience.pending_load.table_uuid is 'The UUID that the source''s table has once the load is published.';
comment on column audience.pending_load.table_rows is 'The row count that the source''s table has once the load is published.';
comment on column audience.pending_load.backup_row_count is
  'For an append in place, the row count of the backup of the partitions that it adds to.';
comment on column audience.load.email_case is 'The value of --email-case, which later loads of the source inherit.';
