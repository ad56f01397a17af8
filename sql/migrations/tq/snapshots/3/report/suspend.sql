-- Ends a running attempt that did not finish the task. The task frees its slot
-- and is NEW, and the caller gives it something to wait for.
create or replace function tq.suspend(suspended_id bigint, moment timestamptz) returns void
language plpgsql as $$
begin
  perform tq.end_attempts(array[suspended_id]);
  update tq.task_record t
  set status = 'NEW',
    earlier_queue_time = coalesce(t.earlier_queue_time, '0') + (t.date_started - t.date_ready),
    earlier_run_time = coalesce(t.earlier_run_time, '0') + (moment - t.date_started),
    date_ready = null,
    date_started = null
  where t.id = suspended_id;
end $$;

-- Ends a running attempt, and has the task run again after a delay.
create or replace function tq.postpone(postponed_id bigint, delay interval) returns void
language plpgsql as $$
declare
  moment timestamptz := tq.now();
begin
  perform tq.suspend(postponed_id, moment);
  if delay > '0' then
    insert into tq.timer (task_id, date_due) values (postponed_id, moment + delay);
  else
    update tq.task_record t set status = 'READY', date_ready = moment where t.id = postponed_id;
    perform tq.enqueue(array[postponed_id], moment);
  end if;
end $$;
