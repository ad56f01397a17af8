-- Returns those of task_ids whose lease or time limit has expired. is_overdue is true if the time limit expired first.
create or replace function tq.list_expired_attempts(task_ids bigint[], clock_time timestamptz)
returns table (id bigint, runner text, time_limit interval, is_overdue boolean)
language sql stable
begin atomic
  select t.id, t.runner, t.time_limit, t.date_started + t.time_limit <= t.date_lease_ends
  from tq.task t
  where t.id = any (task_ids) and t.status = 'IN_PROGRESS' and least(t.date_lease_ends, t.date_started + t.time_limit) <= clock_time;
end;

-- Fails the running attempts whose lease or time limit has expired, so that their tasks are retried.
create or replace function tq.rescue_tasks(clock_time timestamptz) returns void
language plpgsql as $$
declare
  running_ids bigint[] := array(select r.task_id from tq.running_task r);
  expired_id bigint;
  task record;
begin
  -- This query takes no lock, so each task is checked again under the engine lock.
  foreach expired_id in array array(select t.id from tq.list_expired_attempts(running_ids, clock_time) t limit 5000) loop
    perform tq.lock_engine();
    select * into task from tq.list_expired_attempts(array[expired_id], clock_time);
    continue when not found;

    if task.is_overdue then
      perform tq.record_failure(expired_id, format('the task ran past its time limit of %s', task.time_limit), 'TIMEOUT', '0');
    else
      perform tq.record_failure(expired_id, format('runner "%s" was lost: its lease expired', task.runner), 'FAILED', '0');
    end if;
    notify tq, 'stop';
  end loop;
end $$;
