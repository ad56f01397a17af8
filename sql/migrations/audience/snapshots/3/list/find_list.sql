create or replace function audience.find_list(name text) returns audience.list
language plpgsql stable as $$
declare
  list audience.list;
begin
  select * into list from audience.list l where l.name = find_list.name;
  if not found then
    raise undefined_object using
      message = format('unknown list "%s"', name), hint = 'audience.list lists the lists. Putting one creates it.';
  end if;
  return list;
end $$;

-- Locks and returns a list. Every change to a list takes this lock before the row lock on audience.suppression.
create or replace function audience.lock_list(name text) returns audience.list
language plpgsql as $$
begin
  perform from audience.list l where l.name = lock_list.name for no key update;
  return audience.find_list(name);
end $$;

create or replace view audience.list_summary as
select l.name, l.is_suppression, l.version,
  (select coalesce(sum(b.entries), 0)::bigint from audience.list_batch b where b.list_id = l.id) as entries,
  array(select distinct unnest(b.kinds) from audience.list_batch b where b.list_id = l.id order by 1) as kinds,
  l.date_changed
from audience.list l;

comment on view audience.list_summary is 'One row per list, with its number of entries and their kinds.';

-- Returns the defaults for ambiguous entries: the country of the contact columns if they all have the same one, and for an
-- addition, the kind that the list's existing entries imply.
create or replace function audience.get_list_defaults(name text, replaces boolean, out country text, out kind text)
language plpgsql stable security definer as $$
begin
  country := (select min(c.country) from audience.source_contacts c having count(distinct c.country) = 1);
  if not replaces then
    perform audience.find_list(name);
    kind := (
      select case when s.kinds = '{id}' then 'id' when s.kinds <> '{}' and 'id' <> all (s.kinds) then 'phone' end
      from audience.list_summary s where s.name = get_list_defaults.name);
  end if;
end $$;
