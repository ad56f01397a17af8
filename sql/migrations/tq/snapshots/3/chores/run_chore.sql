-- A chore's name is that of a function without arguments, in schema tq unless it is qualified.
create or replace function tq.get_chore_function(chore_name text) returns text
language sql immutable
return case when strpos(chore_name, '.') > 0 then chore_name else 'tq.' || chore_name end;

create or replace function tq.run_chore() returns interval
language plpgsql security definer as $$
declare
  began timestamptz := clock_timestamp();
  chore tq.chore;
  took interval;
begin
  select * into chore from tq.chore c where c.date_due <= began order by c.date_due limit 1 for update skip locked;
  if not found then
    return interval '1 second';
  end if;

  begin
    execute format('select %s()', tq.get_chore_function(chore.name)::regproc);
    chore.last_error := null;
  exception when others then -- One broken chore must not stop the others.
    chore.last_error := sqlerrm;
    raise warning '% failed: %', tq.get_chore_function(chore.name), sqlerrm;
  end;
  -- A large backlog gets about a tenth of the time. The rest is bounded, since a slow chore may
  -- only have waited for a lock, and a stall of the queue is when the watchdog is needed most.
  took := clock_timestamp() - began;
  update tq.chore c
  set date_due = began + greatest(c.period, took + least(9 * took, 10 * c.period)), last_error = chore.last_error
  where c.name = chore.name;
  return interval '0';
end $$;

comment on function tq.run_chore is 'Runs one chore of tq.chore if any is due. Returns how long to wait before calling again.';
