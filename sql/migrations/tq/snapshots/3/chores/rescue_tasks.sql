create or replace function tq.lapsed_tasks(task_ids bigint[], moment timestamptz)
returns table (id bigint, runner text, time_limit interval, is_overdue boolean)
language sql stable
begin atomic
  select t.id, t.runner, t.time_limit, t.date_started + t.time_limit <= t.date_lease_ends
  from tq.task t
  where t.id = any (task_ids) and t.status = 'IN_PROGRESS' and least(t.date_lease_ends, t.date_started + t.time_limit) <= moment;
end;

-- Takes tasks back from runners that have gone silent or run past the time limit.
create or replace function tq.rescue_tasks(moment timestamptz) returns void
language plpgsql as $$
declare
  running_ids bigint[] := array(select r.task_id from tq.running_task r);
  lapsed_id bigint;
  task record;
begin
  -- This first look takes no lock, so each task is looked at again under it.
  foreach lapsed_id in array array(select t.id from tq.lapsed_tasks(running_ids, moment) t limit 5000) loop
    perform tq.lock_engine();
    select * into task from tq.lapsed_tasks(array[lapsed_id], moment);
    continue when not found;

    if task.is_overdue then
      perform tq.record_failure(lapsed_id, format('the task ran past its time limit of %s', task.time_limit), 'TIMEOUT', '0');
    else
      perform tq.record_failure(lapsed_id, format('runner "%s" was lost: its lease ran out', task.runner), 'FAILED', '0');
    end if;
    notify tq, 'stop';
  end loop;
end $$;
