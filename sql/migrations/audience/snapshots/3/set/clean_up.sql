-- The sets that stay however long they go unused.
create or replace view audience.pinned_set as
select p.id from audience.subscription s, unnest(array[s.held_set, s.doubtful_set]) p (id) where p.id is not null
union all
select unnest(array[v.members_set, v.entered_set, v.exited_set]) as id from audience.version v
union all
select k.numbers_set from audience.erased k where k.numbers_set is not null
union all
select h.members_set from audience.held_refresh h;

-- What the clean-up must take a snapshot of, to tell which parts are still there.
create or replace function audience.sources_with_sets() returns setof jsonb
language plpgsql stable security definer as $$
begin
  return query
  -- The parts of a sharded table are told apart by month, hence the time.
  select jsonb_build_object('id', s.id, 'name', s.name, 'database', s.database, 'table', s.table_name, 'final', s.read_final,
    'time', (select audience.column_json(c) from audience.source_column c where (c.source_id, c.name) = (s.id, s.time_column)))
  from audience.source s
  where exists (select from audience.stored_set t where t.source_id = s.id and t.date_retired is null);
end $$;

-- Retires the sets that were made, before a snapshot, from a part that it no longer has.
create or replace function audience.retire_outdated_sets(source_id int, live_parts text[], taken timestamptz) returns void
language plpgsql security definer as $$
begin
  update audience.stored_set s set date_retired = tq.now()
  where s.source_id = retire_outdated_sets.source_id and s.date_retired is null and s.date_created <= taken
    and not s.parts <@ live_parts;
end $$;

-- Retires the sets that nothing has used for long, and forgets those that were
-- retired long enough ago for any reader to have finished.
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
  jsonb_build_array(audience.task('clean_up', 'audience.clean_up', '{}')), priority => 100);
