-- Adds a set to audience.stored_set after its chunks are written to ClickHouse.
create or replace function audience.record_set(entry jsonb) returns void
language plpgsql security definer as $$
begin
  insert into audience.stored_set (id, key, source_id, parts, summary, chunks, bytes, durable, date_created, date_used)
  select e.id, e.key, s.id, coalesce(e.parts, '{}'), e.summary, e.chunks, e.bytes, e.durable, tq.now(), tq.now()
  from jsonb_populate_record(null::audience.stored_set, entry) e
  left join audience.source s on s.id = e.source_id;
end $$;

-- Returns the unretired sets with any of the keys or ids, and updates their date_used at most once per hour.
create or replace function audience.find_sets(keys text[], ids uuid[])
returns table (id uuid, key text, summary jsonb, chunks int, bytes bigint, durable boolean)
language plpgsql security definer as $$
begin
  return query
  with live as (
    select s.id, s.key, s.summary, s.chunks, s.bytes, s.durable, s.date_used
    from audience.stored_set s
    where (s.key = any (keys) or s.id = any (ids)) and s.date_retired is null
  ), touched as (
    update audience.stored_set s set date_used = tq.now()
    where s.id in (
      select t.id from audience.stored_set t
      where t.id in (select l.id from live l where l.date_used < tq.now() - interval '1 hour')
      for no key update skip locked)
  )
  select l.id, l.key, l.summary, l.chunks, l.bytes, l.durable from live l;
end $$;

-- Retires a set whose chunks are missing or corrupt. A durable set cannot be recomputed, so it is kept in case ClickHouse is
-- restored.
create or replace function audience.retire_set(id uuid) returns void
language plpgsql security definer as $$
begin
  update audience.stored_set s set date_retired = tq.now() where s.id = retire_set.id and s.date_retired is null and not s.durable;
end $$;
