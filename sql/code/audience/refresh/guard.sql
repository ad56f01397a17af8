-- Returns why a background refresh must wait for approval, or null if it may publish.
create or replace function audience.get_hold_reason(refreshed audience.audience, last_size bigint, draft jsonb) returns text
language plpgsql stable as $$
declare
  delta constant audience.version := jsonb_populate_record(null::audience.version, draft->'delta');
  lag_reason constant text := (
    select string_agg(format('source "%s" has had no new rows for more than %s', s.name, l.max_lag), '; ' order by s.name)
    from audience.source_lag l join audience.source s on s.id = l.source_id
    where draft #> '{look,sources}' @> to_jsonb(s.id) and l.date_grown < tq.now() - l.max_lag);
begin
  return case
    when lag_reason is not null then lag_reason
    when not refreshed.guard or coalesce(last_size, 0) = 0 then null
    when delta.size = 0 then format('all %s clients would exit', last_size)
    when greatest(delta.entered, delta.exited) > refreshed.max_change * last_size then format(
      '%s clients would enter and %s of %s exit, and max_change is %s%%',
      delta.entered, delta.exited, last_size, trim_scale(refreshed.max_change * 100))
  end;
end $$;

-- Stores a draft for approval. It replaces the audience's held refresh only if its snapshot is later.
create or replace function audience.hold_refresh(refreshed audience.audience, reason text, process_id bigint, draft jsonb) returns void
language plpgsql as $$
declare
  snapshot_number constant bigint := (draft #> '{look,ticket}')::bigint;
begin
  perform audience.record_set(entry) from jsonb_array_elements(draft #> '{delta,sets}') entry;
  delete from audience.held_refresh h where h.audience_id = refreshed.id and h.sequence_number < snapshot_number;
  insert into audience.held_refresh (audience_id, reason, size, entered, exited, members_set, date_held, as_of, rule, process_id, sequence_number)
  select refreshed.id, hold_refresh.reason, d.size, d.entered, d.exited, d.members_set, tq.now(), (draft #>> '{request,as_of}')::date,
    refreshed.rule, hold_refresh.process_id, snapshot_number
  from jsonb_populate_record(null::audience.version, draft->'delta') d
  on conflict (audience_id) do nothing;
end $$;

create or replace function audience.find_held_refresh(name text) returns audience.held_refresh
language plpgsql stable as $$
declare
  target constant audience.audience := audience.find_audience(name);
  held audience.held_refresh;
begin
  select * into held from audience.held_refresh h where h.audience_id = target.id;
  if not found then
    raise undefined_object using
      message = format('no refresh of audience "%s" is held', name), hint = 'audience.held lists those that are.';
  end if;
  return held;
end $$;

create or replace function audience.approve(name text) returns bigint
language plpgsql security definer as $$
declare
  held constant audience.held_refresh := audience.find_held_refresh(name);
begin
  return audience.submit_refresh('refresh', jsonb_build_object(
    'audience_id', held.audience_id, 'as_of', held.as_of, 'approved', held.members_set, 'ticket', held.sequence_number, 'date_held', held.date_held), 0);
end $$;

comment on function audience.approve is
  'Starts publishing the members that the guard holds, less those suppressed since, and returns the process.';

create or replace function audience.reject(name text) returns void
language plpgsql security definer as $$
declare
  held constant audience.held_refresh := audience.find_held_refresh(name);
begin
  delete from audience.held_refresh h where h.audience_id = held.audience_id and h.sequence_number = held.sequence_number;
end $$;

comment on function audience.reject is 'Discards the refresh that the guard holds. The last version stays, and so does the schedule.';

create or replace function audience.set_max_lag(source text, max_lag interval) returns void
language plpgsql security definer as $$
declare
  target constant audience.source := audience.find_source(source);
begin
  if max_lag is null then
    delete from audience.source_lag l where l.source_id = target.id;
    return;
  elsif max_lag < '1 minute' then
    perform audience.raise_rule_error('max_lag', format('%s is too short', max_lag), 'It must be a minute or more.');
  end if;
  insert into audience.source_lag (source_id, max_lag, date_grown) values (target.id, max_lag, tq.now())
  on conflict (source_id) do update set max_lag = excluded.max_lag;
  perform audience.schedule_maintenance();
end $$;

comment on function audience.set_max_lag is
  'Holds background refreshes that read this source while it has had no new rows for max_lag. Null disables the check.';

-- Advances date_grown if a watermark is new or has risen. Deletes and merges can only lower or remove one.
create or replace function audience.record_high_watermarks(source_id int, high_watermarks jsonb) returns void
language plpgsql security definer as $$
begin
  update audience.source_lag l
  set high_watermarks = record_high_watermarks.high_watermarks,
    date_grown = case when l.high_watermarks is not null and exists (
      select from jsonb_each(record_high_watermarks.high_watermarks) m where m.value::bigint > coalesce((l.high_watermarks->m.key)::bigint, -1)
    ) then tq.now() else l.date_grown end
  where l.source_id = record_high_watermarks.source_id and l.high_watermarks is distinct from record_high_watermarks.high_watermarks;
end $$;
