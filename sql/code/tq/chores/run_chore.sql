-- A chore is a periodic maintenance job. Its name is that of a function without arguments, in schema tq unless qualified.
create or replace function tq.get_chore_function(chore_name text) returns text
language sql immutable
return case when strpos(chore_name, '.') > 0 then chore_name else 'tq.' || chore_name end;

create or replace function tq.run_chore() returns interval
language plpgsql security definer as $$
declare
  start_time timestamptz := clock_timestamp();
  chore tq.chore;
  duration interval;
begin
  select * into chore from tq.chore c where c.date_due <= start_time order by c.date_due limit 1 for update skip locked;
  if not found then
    return interval '1 second';
  end if;

  begin
    execute format('select %s()', tq.get_chore_function(chore.name)::regproc);
    chore.last_error := null;
  exception when others then -- A failing chore must not block the others.
    chore.last_error := sqlerrm;
    raise warning '% failed: %', tq.get_chore_function(chore.name), sqlerrm;
  end;
  -- Delaying the next run by nine times the duration limits a slow chore to about 10% of the time. The delay is capped at ten
  -- periods, since the chore may only have waited for a lock, and a stalled queue needs the watchdog.
  duration := clock_timestamp() - start_time;
  update tq.chore c
  set date_due = start_time + greatest(c.period, duration + least(9 * duration, 10 * c.period)), last_error = chore.last_error
  where c.name = chore.name;
  return interval '0';
end $$;

comment on function tq.run_chore is
  'Runs one due maintenance job from tq.chore, if there is one. Returns the delay before the next call.';
