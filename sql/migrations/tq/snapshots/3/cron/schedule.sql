create or replace function tq.schedule(
  name text, cron text, type text, tasks jsonb, time_zone text default 'UTC', priority int default 0
) returns timestamptz
language plpgsql security definer as $$
declare
  firing timestamptz := tq.next_cron(cron, time_zone, tq.now());
begin
  -- The check reads every zone's file, so a schedule that is only declared again skips it.
  if time_zone <> 'UTC' and not exists (select from tq.schedule s where (s.name, s.time_zone) = (schedule.name, schedule.time_zone)) then
    perform tq.check_time_zone(time_zone);
  end if;

  -- A trial that is rolled back refuses a bad graph now instead of at night.
  begin
    perform tq.submit(type, tasks, priority);
    raise sqlstate 'TQ000';
  exception when sqlstate 'TQ000' or configuration_limit_exceeded then
    null;
  end;

  insert into tq.schedule as s (name, cron, time_zone, type, tasks, priority, date_next)
  values (name, cron, time_zone, type, tasks, priority, firing)
  on conflict on constraint schedule_pkey do update
  set cron = excluded.cron, time_zone = excluded.time_zone,
    type = excluded.type, tasks = excluded.tasks, priority = excluded.priority,
    -- A program that declares its schedules as it starts must not lose a firing that is due.
    date_next = case when (s.cron, s.time_zone) = (excluded.cron, excluded.time_zone) then s.date_next else firing end
  returning s.date_next into firing;
  return firing;
end $$;

comment on function tq.schedule(text, text, text, jsonb, text, int) is
  'Creates or replaces a schedule that submits a process, and returns when it fires next.';

create or replace function tq.unschedule(name text) returns boolean
language plpgsql security definer as $$
begin
  delete from tq.schedule s where s.name = unschedule.name;
  return found;
end $$;

comment on function tq.unschedule is 'Removes a schedule. False if there was none of that name.';
