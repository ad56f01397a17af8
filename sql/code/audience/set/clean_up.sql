-- The sets that are referenced and therefore never expire.
create or replace view audience.pinned_set as
select p.id from audience.subscription s, unnest(array[s.acknowledged_set, s.unacknowledged_set]) p (id) where p.id is not null
union all
select unnest(array[v.members_set, v.entered_set, v.exited_set]) as id from audience.version v
union all
select k.numbers_set from audience.erased k where k.numbers_set is not null
union all
select h.members_set from audience.held_refresh h;

-- Returns the sources that have unretired sets. The clean-up takes a snapshot of each to find the parts that still exist.
create or replace function audience.list_sources_with_sets() returns setof jsonb
language plpgsql stable security definer as $$
begin
  return query
  -- The time column is included because a sharded table's parts are identified by month.
  select jsonb_build_object('id', s.id, 'name', s.name, 'database', s.database, 'table', s.table_name, 'final', s.read_final,
    'time', (select audience.compile_column(c) from audience.source_column c where (c.source_id, c.name) = (s.id, s.time_column)))
  from audience.source s
  where exists (select from audience.stored_set t where t.source_id = s.id and t.date_retired is null);
end $$;

-- Retires the sets of a source that were created by snapshot_time from a part that is not in live_parts.
create or replace function audience.retire_outdated_sets(source_id int, live_parts text[], snapshot_time timestamptz) returns void
language plpgsql security definer as $$
begin
  update audience.stored_set s set date_retired = tq.now()
  where s.source_id = retire_outdated_sets.source_id and s.date_retired is null and s.date_created <= snapshot_time
    and not s.parts <@ live_parts;
end $$;

-- Retires the sets that were unused for keep_results or keep_index, and deletes those retired for delete_after, by when every
-- reader has finished.
create or replace function audience.expire_sets() returns void
language plpgsql security definer as $$
declare
  settings audience.settings;
begin
  select * into settings from audience.settings;
  update audience.stored_set s set date_retired = tq.now()
  where s.date_retired is null and s.id not in (select p.id from audience.pinned_set p)
    and not exists (select from audience.stored_set t where (t.summary->>'patches')::uuid = s.id and t.date_retired is null)
    and s.date_used < tq.now() - case when s.key is null or starts_with(s.key, 'snapshot ') then settings.keep_results else settings.keep_index end;
  delete from audience.stored_set s
  where s.date_retired <= tq.now() - settings.delete_after and s.id not in (select p.id from audience.pinned_set p);
end $$;

select tq.schedule('audience.clean_up', '17 * * * *', 'clean_up',
  jsonb_build_array(audience.build_task('clean_up', 'audience.clean_up', '{}')), priority => 100);
