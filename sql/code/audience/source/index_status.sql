-- What the index of a source should hold, or null if there is no such source. Each runner asks before it builds.
--
-- The first 32 columns of the table are indexed before any rule reads them. Keys and defined columns are added when a rule does.
create or replace function audience.get_index_target(source_id int) returns jsonb
language plpgsql stable security definer as $$
declare
  max_default_columns constant int := 32;
  source audience.source;
  settings audience.settings;
  erased audience.erased;
  contact_columns text[];
  salt bytea;
begin
  select * into source from audience.source s where s.id = get_index_target.source_id and s.client_column is not null;
  if not found then
    return null;
  end if;
  select * into settings from audience.settings;
  select * into erased from audience.erased;
  contact_columns := array(select audience.list_contact_columns(source) where exists (select from audience.source_contacts));
  salt := sha256(erased.key || 'sorting key');

  return jsonb_build_object(
    'zone', settings.time_zone,
    'source', audience.compile_source(to_jsonb(source.name), 'source'),
    'columns', array(
      select audience.compile_column(c) from audience.source_column c
      where c.source_id = source.id and c.expression is null and c.kind not in ('keyed', 'other')
        and c.name <> source.client_column and c.name <> all (contact_columns)
      order by c.position limit max_default_columns),
    'contact_columns', contact_columns,
    'is_active', tq.now() - settings.keep_index
      < greatest(source.date_created, (select max(s.date_used) from audience.index_status s where s.source_id = source.id)),
    'is_enabled', settings.use_index,
    'purge_count', erased.purges,
    'key_salt', array(select ('x' || encode(substr(salt, start, 7), 'hex'))::bit(56)::bigint from unnest('{1,8}'::int[]) start));
end $$;

-- Returns the ids of the sources that can have an index, and those of them that a runner should bring up to date now.
create or replace function audience.list_index_work(runner text, out registered int[], out due int[])
language plpgsql stable security definer as $$
begin
  select
    array_agg(s.id order by s.id),
    array_agg(s.id order by s.id) filter (
      where i.source_id is null or i.generation <> s.generation or i.date_updated <= tq.now() - settings.index_interval)
  into registered, due
  from audience.source s
  cross join audience.settings
  left join audience.index_status i on i.source_id = s.id and i.runner = list_index_work.runner
  where s.client_column is not null;
end $$;

-- is_used says that a gather has read the source on that runner since its last report.
create or replace function audience.record_index_status(source_id int, generation int, runner text, status jsonb, is_used boolean)
returns void
language plpgsql security definer as $$
begin
  insert into audience.index_status as i (
    source_id, generation, runner, total_rows, indexed_rows, segment_count, bytes, note, date_used, date_updated)
  select s.id, record_index_status.generation, record_index_status.runner, r.total_rows, r.indexed_rows, r.pieces, r.bytes, r.note,
    case when is_used then tq.now() end, tq.now()
  from audience.source s, jsonb_to_record(status) r (total_rows bigint, indexed_rows bigint, pieces int, bytes bigint, note text)
  where s.id = record_index_status.source_id
  on conflict on constraint index_status_pkey do update
  set (generation, total_rows, indexed_rows, segment_count, bytes, note, date_used, date_updated) = (
    excluded.generation, excluded.total_rows, excluded.indexed_rows, excluded.segment_count, excluded.bytes, excluded.note,
    coalesce(excluded.date_used, i.date_used), excluded.date_updated);

  delete from audience.index_status i
  where i.source_id = record_index_status.source_id and i.date_updated < tq.now() - (select s.keep_index from audience.settings s);
end $$;

-- A runner reports at least every index_interval, so a row that is much older is of one that has stopped.
create or replace view audience.index_progress as
select s.name as source, i.runner, i.total_rows, i.indexed_rows,
  trunc(100.0 * i.indexed_rows / nullif(i.total_rows, 0), 1) as percent, i.segment_count, i.bytes, i.note, i.date_updated
from audience.index_status i
join audience.source s on s.id = i.source_id and s.generation = i.generation
where i.date_updated > (select tq.now() - 10 * t.index_interval from audience.settings t);

comment on view audience.index_progress is 'How much of each source each runner has indexed, and why not more.';
