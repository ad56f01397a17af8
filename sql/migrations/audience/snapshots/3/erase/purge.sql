-- Notes that an erasure's exits are published, and returns all those that have waited long enough.
create or replace function audience.due_erasures(published_id bigint, out ids bigint[], out client_ids text[])
language plpgsql security definer as $$
declare
  settings audience.settings;
begin
  select * into settings from audience.settings;
  update audience.erasure e
  set position = (select p.position from audience.publishing p), date_published = tq.now(),
    date_due = tq.now() + case
      when exists (select from audience.version v where v.date_published >= e.date_requested - settings.erase_grace)
      then settings.erase_grace else '0' end
  where e.id = published_id and e.date_published is null;

  ids := array(
    select e.id from audience.erasure e
    where e.date_erased is null and e.date_due <= tq.now()
      and (e.date_published + settings.erase_patience <= tq.now() or audience.is_delivered(e.position)));
  client_ids := array(select distinct unnest(e.client_ids) from audience.erasure e where e.id = any (ids));
end $$;

-- Has another purge look at an erasure that is not done, the later the longer it has waited.
create or replace function audience.postpone_erasure(erasure_id bigint) returns void
language plpgsql security definer as $$
begin
  update audience.erasure e
  set process_id = tq.submit('erase', jsonb_build_array(audience.task('purge', 'audience.purge', to_jsonb(e.id))),
    start_at => greatest(e.date_due, tq.now() + least((tq.now() - e.date_published) / 4 + interval '0.2 seconds', interval '1 hour')))
  where e.id = erasure_id and e.date_erased is null;
end $$;

-- Where a purge must look: every source's contacts, and the tables that Muster made.
create or replace function audience.erasure_scope() returns jsonb
language plpgsql stable security definer as $$
begin
  return jsonb_build_object(
    'contacts', array(select audience.compile_contacts(c, 'contacts') from audience.source_contacts c),
    'owned', array(
      select audience.compile_source(to_jsonb(s.name), 'source') from audience.source s where s.owned and s.client_column is not null));
end $$;

-- Whether a plan, or a part of one, singles clients out by their ids or contacts.
create or replace function audience.names_clients(plan jsonb, columns text[]) returns boolean
language sql immutable
return exists (
  select from jsonb_path_query(plan, 'strict $.** ? (exists (@.values)).column.name', silent => true) tested
  where tested #>> '{}' = any (columns));

-- Removes from Postgres what may hold some ids, and returns the sets that are to be deleted at once:
-- `telling`, and the pieces whose filter may name a client.
create or replace function audience.forget_clients(client_ids text[], telling uuid[]) returns uuid[]
language plpgsql security definer as $$
declare
  columns constant text[] := array(
    select s.client_column from audience.source s
    union select unnest(array[c.phone_column, c.email_column]) from audience.source_contacts c);
  process_ids bigint[];
  set_ids uuid[];
begin
  process_ids := array(
    select distinct p.id from tq.process p join tq.task_record t on t.process_id = p.id
    where p.date_finished < tq.now() and t.type like 'audience.%' and (
      t.type = 'audience.break_down' or t.params->>'client' = any (client_ids) or audience.names_clients(t.params, columns)));
  delete from audience.list_request r
  where r.replaces and r.entries is not null and not exists (select from tq.process p where p.id = r.process_id and p.date_finished is null);
  delete from audience.feed_page f where f.ids && client_ids;
  with forgotten as (
    delete from audience.stored_set s where s.id = any (telling) or audience.names_clients(s.recipe, columns) returning s.id
  )
  select array(select f.id from forgotten f) into set_ids;
  perform tq.forget(p) from unnest(process_ids) p;
  delete from tq.task_record t where t.process_id = any (process_ids);
  delete from tq.process p where p.id = any (process_ids);
  return set_ids;
end $$;

-- Has every runner forget what it holds in memory.
create or replace function audience.note_purge() returns void
language plpgsql security definer as $$
begin
  update audience.erased k set purges = k.purges + 1;
end $$;

create or replace function audience.finish_erasures(ids bigint[]) returns void
language plpgsql security definer as $$
begin
  perform audience.note_purge();
  update audience.erasure e set client_ids = null, date_erased = tq.now() where e.id = any (ids) and e.date_erased is null;
end $$;
