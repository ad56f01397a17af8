create or replace function audience.feed_position() returns bigint
language plpgsql stable security definer as $$
begin
  return (select p.position from audience.publication_state p);
end $$;

comment on function audience.feed_position is 'Returns the feed position of the latest change.';

-- Raises an error for an unknown audience. A dropped audience is accepted while its row in audience.dropped is retained.
create or replace function audience.check_feed_names(audiences text[]) returns void
language plpgsql stable as $$
begin
  perform audience.find_audience(n) from unnest(audiences) n where not exists (select from audience.dropped d where d.audience = n);
end $$;

create or replace function audience.feed_snapshot(audiences text[] default null)
returns table ("position" bigint, audience text, version int, size bigint, date_published timestamptz, members_set uuid)
language plpgsql stable security definer as $$
begin
  perform audience.check_feed_names(audiences);
  return query
  select p.position, n.name, coalesce(v.version, 0), coalesce(v.size, 0), v.date_published, v.members_set
  from audience.publication_state p
  cross join (select a.name from audience.audience a where audiences is null union select unnest(audiences)) n
  left join audience.current_version v on v.audience = n.name
  order by n.name;
end $$;

comment on function audience.feed_snapshot is
  'Returns the current version of the given audiences (default: all), and the position to pass to audience.feed_changes. Version 0 '
  'means that none is published.';

create or replace function audience.feed_changes(after bigint, audiences text[] default null, max_rows int default 1000)
returns table (
  "position" bigint, audience text, version int, size bigint, entered bigint, exited bigint, date_published timestamptz,
  members_set uuid, entered_set uuid, exited_set uuid)
language plpgsql stable security definer as $$
begin
  perform audience.check_feed_names(audiences);
  if not exists (select from audience.publication_state p where after between p.expired_position and p.position) then
    raise sqlstate 'AU001' using
      message = format('the feed cannot resume from position %s', coalesce(after::text, 'null')),
      hint = 'Restart from audience.feed_snapshot.';
  end if;
  return query
  select c.* from (
    select v.position, v.audience, v.version, v.size, v.entered, v.exited, v.date_published, v.members_set, v.entered_set, v.exited_set
    from audience.version v
    union all
    select d.position, d.audience, 0, 0::bigint, null, null, d.date_dropped, null, null, null from audience.dropped d
  ) c
  where c.position > after and (audiences is null or c.audience = any (audiences))
  order by c.position limit max_rows;
end $$;

comment on function audience.feed_changes is
  'Returns the changes after a position, in commit order. Version 0 means that the audience was dropped. Raises AU001 if the reader '
  'must restart from audience.feed_snapshot.';

create or replace function audience.reload_feed() returns void
language plpgsql as $$
declare
  new_position constant bigint := audience.allocate_position();
begin
  update audience.publication_state p set expired_position = new_position;
end $$;

comment on function audience.reload_feed is
  'Invalidates all earlier feed positions, so that every reader restarts from audience.feed_snapshot.';
