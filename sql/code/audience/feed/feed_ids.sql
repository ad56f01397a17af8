create or replace function audience.submit_feed_ids(audience text, version int, part text, start bigint, max_ids int) returns bigint
language plpgsql security definer as $$
declare
  requested_version audience.version;
begin
  if (part in ('members', 'entered', 'exited') and max_ids between 1 and 1000000 and start between 0 and 4294967295) is not true then
    raise invalid_parameter_value using
      message = 'part is members, entered or exited, max_ids from 1 to 1000000, and start 0 or what the last call returned',
      hint = $h$For example: call audience.feed_ids('vip', 1, 'members').$h$;
  end if;
  select * into requested_version from audience.version v
  where v.audience_id = (audience.find_audience(submit_feed_ids.audience)).id and v.version = submit_feed_ids.version;
  if not found then
    raise sqlstate 'AU001' using
      message = format('audience "%s" has no version %s', audience, version), hint = 'Restart from audience.feed_snapshot.';
  end if;
  return tq.submit('feed_ids', jsonb_build_array(audience.build_task('read', 'audience.feed_ids',
    jsonb_build_object('version', to_jsonb(requested_version) - 'rule', 'part', part, 'start', start, 'max_ids', max_ids))));
end $$;

create or replace function audience.put_feed_page(process_id bigint, ids text[], next bigint) returns void
language plpgsql security definer as $$
begin
  insert into audience.feed_page (process_id, ids, next) values (process_id, ids, next) on conflict do nothing;
end $$;

create or replace function audience.take_feed_page(process_id bigint, out ids text[], out next bigint)
language plpgsql security definer as $$
begin
  delete from audience.feed_page p where p.process_id = take_feed_page.process_id returning p.ids, p.next into ids, next;
  if not found then
    raise sqlstate 'AU001' using
      message = 'some of these clients have been erased since', hint = 'Restart from audience.feed_snapshot.';
  end if;
end $$;

create or replace procedure audience.feed_ids(
  audience text, version int, part text, inout start bigint default 0, max_ids int default 100000, inout ids text[] default null
)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_feed_ids(audience, version, part, start, max_ids);
  call tq.wait(process_id);
  select p.ids, p.next into ids, start from audience.take_feed_page(process_id) p;
end $$;

comment on procedure audience.feed_ids is
  'Returns a page of client ids of a version; part is members, entered or exited. Pass the returned start to the next call until it '
  'is null.';
