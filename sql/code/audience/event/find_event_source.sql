create or replace function audience.find_event_source(name text) returns audience.source
language plpgsql stable as $$
declare
  source audience.source := audience.find_source(name);
begin
  if not source.owned then
    raise exception 'source "%" is a table of yours, and Muster writes only to tables that it made', name
      using errcode = 'object_not_in_prerequisite_state', hint = '`muster events create` makes a source for events.';
  end if;
  return source;
end $$;

comment on function audience.find_event_source is 'Internal. Returns a source, or raises an error if Muster did not create its table.';
