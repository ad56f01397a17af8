create or replace function tq.schedule(
  name text, cron text, type text, tasks jsonb, time_zone text default 'UTC', priority int default 0
) returns timestamptz
language plpgsql security definer as $$
declare
  next_time timestamptz := tq.next_cron(cron, time_zone, tq.now());
begin
  -- The check reads every time zone file, so it is skipped if the schedule's zone is unchanged.
  if time_zone <> 'UTC' and not exists (select from tq.schedule s where (s.name, s.time_zone) = (schedule.name, schedule.time_zone)) then
    perform tq.check_time_zone(time_zone);
  end if;

  -- Submit and roll back, so that an invalid graph is rejected now and not at the first run.
  begin
    perform tq.submit(type, tasks, priority);
    raise sqlstate 'TQ000';
  exception when sqlstate 'TQ000' or configuration_limit_exceeded then
    null;
  end;

  insert into tq.schedule as s (name, cron, time_zone, type, tasks, priority, date_next)
  values (name, cron, time_zone, type, tasks, priority, next_time)
  on conflict on constraint schedule_pkey do update
  set cron = excluded.cron, time_zone = excluded.time_zone,
    type = excluded.type, tasks = excluded.tasks, priority = excluded.priority,
    -- A program that redeclares its schedules at startup must not lose a due run.
    date_next = case when (s.cron, s.time_zone) = (excluded.cron, excluded.time_zone) then s.date_next else next_time end
  returning s.date_next into next_time;
  return next_time;
end $$;

comment on function tq.schedule(text, text, text, jsonb, text, int) is
  'Creates or replaces a cron schedule that submits a process. Returns the time of its next run.';

create or replace function tq.unschedule(name text) returns boolean
language plpgsql security definer as $$
begin
  delete from tq.schedule s where s.name = unschedule.name;
  return found;
end $$;

comment on function tq.unschedule is 'Deletes a schedule. Returns false if it did not exist.';
