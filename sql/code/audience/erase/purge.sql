-- Returns whether plan, or a fragment of one, compares any of `columns` with literal values.
create or replace function audience.identifies_clients(plan jsonb, columns text[]) returns boolean
language sql immutable
return exists (
  select from jsonb_path_query(plan, 'strict $.** ? (exists (@.values)).column.name', silent => true) tested
  where tested #>> '{}' = any (columns));

-- Returns the names of the client id and contact columns of all sources.
create or replace function audience.list_identifying_columns() returns text[]
language sql stable
return array(
  select s.client_column from audience.source s
  union select unnest(array[c.phone_column, c.email_column]) from audience.source_contacts c);

-- Returns whether a list change or a query about individual clients that was submitted before the erasure is unfinished. It could
-- store ids and contacts after the purge.
create or replace function audience.has_earlier_work(erasure audience.erasure) returns boolean
language plpgsql stable as $$
declare
  columns constant text[] := audience.list_identifying_columns();
begin
  return exists (
    select from audience.list_request r
    where r.entries is not null and r.date_created <= erasure.date_requested
      and (not r.replaces or exists (select from tq.process p where p.id = r.process_id and p.date_finished is null))
  ) or exists (
    select from tq.process p join tq.task_record t on t.process_id = p.id
    where p.date_finished is null and p.date_created <= erasure.date_requested
      and (p.type in ('look_up', 'break_down') or p.type in ('gather', 'explain') and audience.identifies_clients(t.params, columns)));
end $$;

-- Records that the exits of erasure published_id are published, and returns all erasures that are ready to be purged.
create or replace function audience.list_due_erasures(published_id bigint, out ids bigint[], out client_ids text[])
language plpgsql security definer as $$
declare
  settings audience.settings;
begin
  select * into settings from audience.settings;
  update audience.erasure e
  set position = (select p.position from audience.publication_state p), date_published = tq.now(),
    date_due = tq.now() + case
      when exists (select from audience.version v where v.date_published >= e.date_requested - settings.erase_grace)
      then settings.erase_grace else '0' end
  where e.id = published_id and e.date_published is null;

  ids := array(
    select e.id from audience.erasure e
    where e.date_erased is null and e.date_due <= tq.now()
      and (e.date_published + settings.erase_patience <= tq.now() or audience.is_delivered(e.position) and not audience.has_earlier_work(e)));
  client_ids := array(select distinct unnest(e.client_ids) from audience.erasure e where e.id = any (ids));
end $$;

-- Schedules another purge for an incomplete erasure. The delay is a quarter of the time since publication, up to 1 hour.
create or replace function audience.postpone_erasure(erasure_id bigint) returns void
language plpgsql security definer as $$
begin
  update audience.erasure e
  set process_id = tq.submit('erase', jsonb_build_array(audience.build_task('purge', 'audience.purge', to_jsonb(e.id))),
    start_at => greatest(e.date_due, tq.now() + least((tq.now() - e.date_published) / 4 + interval '0.2 seconds', interval '1 hour')))
  where e.id = erasure_id and e.date_erased is null;
end $$;

-- Returns what an erasure searches: the contact columns, the sources whose tables Muster created, and all sources with a client
-- column.
create or replace function audience.get_erasure_scope() returns jsonb
language plpgsql stable security definer as $$
begin
  return jsonb_build_object(
    'contacts', array(select audience.compile_contacts(c, 'contacts') from audience.source_contacts c),
    'owned', array(
      select audience.compile_source(to_jsonb(s.name), 'source') from audience.source s where s.owned and s.client_column is not null),
    'sources', array(select audience.compile_source(to_jsonb(s.name), 'source') from audience.source s where s.client_column is not null));
end $$;

-- Deletes those of process_ids whose tasks have all finished, and their cached results.
create or replace function audience.delete_processes(process_ids bigint[]) returns void
language plpgsql as $$
declare
  finished_ids constant bigint[] := array(
    select p.id from tq.process p
    where p.id = any (process_ids) and p.date_finished is not null
      and not exists (select from tq.task_record t where t.process_id = p.id and t.date_finished is null));
begin
  perform tq.forget(p) from unnest(finished_ids) p;
  delete from tq.task_record t where t.process_id = any (finished_ids);
  delete from tq.process p where p.id = any (finished_ids);
end $$;

-- Deletes the Postgres rows that may contain the client ids of erasure_ids, and the catalog rows of set_ids. Returns the ids of
-- the deleted sets, whose chunks the caller must delete.
create or replace function audience.delete_client_data(erasure_ids bigint[], set_ids uuid[]) returns uuid[]
language plpgsql security definer as $$
declare
  columns constant text[] := audience.list_identifying_columns();
  lower_ids constant text[] := array(select lower(unnest(e.client_ids)) from audience.erasure e where e.id = any (erasure_ids));
  process_ids constant bigint[] := array(
    select distinct p.id from tq.process p join tq.task_record t on t.process_id = p.id
    where p.date_finished < tq.now() and t.type like 'audience.%' and (
      t.type = 'audience.break_down' or lower(t.params->>'client') = any (lower_ids) or audience.identifies_clients(t.params, columns)));
  deleted_ids uuid[];
begin
  delete from audience.list_request r
  where r.replaces and r.entries is not null and not exists (select from tq.process p where p.id = r.process_id and p.date_finished is null);
  delete from audience.feed_page f where exists (select from unnest(f.ids) i where lower(i) in (select unnest(lower_ids)));
  with deleted as (
    delete from audience.stored_set s where s.id = any (set_ids) returning s.id
  )
  select array(select d.id from deleted d) into deleted_ids;
  perform audience.delete_processes(process_ids);
  return deleted_ids;
end $$;

-- Increments erased.purges, which makes every runner clear its in-memory caches.
create or replace function audience.record_purge() returns void
language plpgsql security definer as $$
begin
  update audience.erased k set purges = k.purges + 1;
end $$;

create or replace function audience.finish_erasures(ids bigint[]) returns void
language plpgsql security definer as $$
begin
  perform audience.record_purge();
  update audience.erasure e set client_ids = null, date_erased = tq.now() where e.id = any (ids) and e.date_erased is null;
end $$;
