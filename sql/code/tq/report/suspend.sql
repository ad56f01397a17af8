-- Ends a running attempt without finishing the task, which frees its slot and becomes NEW. The caller must then enqueue the task
-- or give it a timer or parents.
create or replace function tq.suspend_task(suspended_id bigint, clock_time timestamptz) returns void
language plpgsql as $$
begin
  perform tq.end_attempts(array[suspended_id]);
  update tq.task_record t
  set status = 'NEW',
    earlier_queue_time = coalesce(t.earlier_queue_time, '0') + (t.date_started - t.date_ready),
    earlier_run_time = coalesce(t.earlier_run_time, '0') + (clock_time - t.date_started),
    date_ready = null,
    date_started = null
  where t.id = suspended_id;
end $$;

-- Ends a running attempt and schedules the task to run again after delay.
create or replace function tq.postpone_task(postponed_id bigint, delay interval) returns void
language plpgsql as $$
declare
  clock_time timestamptz := tq.now();
begin
  perform tq.suspend_task(postponed_id, clock_time);
  if delay > '0' then
    insert into tq.timer (task_id, date_due) values (postponed_id, clock_time + delay);
  else
    update tq.task_record t set status = 'READY', date_ready = clock_time where t.id = postponed_id;
    perform tq.enqueue(array[postponed_id], clock_time);
  end if;
end $$;
