create or replace function audience.find_source(name text) returns audience.source
language plpgsql stable as $$
declare
  source audience.source;
begin
  select * into source from audience.source s where s.name = find_source.name;
  if not found then
    raise exception 'unknown source "%"', name
      using errcode = 'undefined_object', hint = 'audience.source lists the sources.';
  end if;
  return source;
end $$;
