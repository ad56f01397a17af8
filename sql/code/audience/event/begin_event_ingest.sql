create or replace function audience.begin_event_ingest(
  name text, out id int, out table_name text, out client_column text, out time_column text, out time_zone text,
  out load_was_interrupted boolean
)
language plpgsql as $$
begin
  -- A load can hold the lock for minutes, so time out and let the sender retry.
  set local lock_timeout = '5s';
  perform audience.lock_load(name, true);
  -- A frozen or disconnected runner must not hold the lock indefinitely.
  set local idle_in_transaction_session_timeout = '10min';

  select s.id, s.table_name, s.client_column, coalesce(s.time_column, ''), settings.time_zone
  into id, table_name, client_column, time_column, time_zone
  from audience.find_event_source(begin_event_ingest.name) s, audience.settings;
  load_was_interrupted := exists (select from audience.pending_load p where p.source_name = begin_event_ingest.name);
exception when lock_not_available then
  raise exception 'source "%" is busy, most likely with a load', name
    using errcode = 'cannot_connect_now', hint = 'Send the events again shortly.';
end $$;

comment on function audience.begin_event_ingest is
  'Internal. Takes a source''s write lock until the transaction ends, and returns the table and columns for its events.';
