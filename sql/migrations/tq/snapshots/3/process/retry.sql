create or replace function tq.retry(process_id bigint) returns void
language plpgsql security definer as $$
declare
  clock_time timestamptz;
  process tq.process;
  task_ids bigint[];
begin
  perform tq.lock_engine();
  clock_time := tq.now();
  perform from tq.process p where p.id = process_id for no key update; -- tq.purge skips locked rows
  process := tq.get_process(process_id);
  if process.status not in ('FAILED', 'TIMEOUT', 'CANCELLED') then
    raise object_not_in_prerequisite_state using
      message = format('process %s is %s', process_id, process.status),
      hint = 'Only a process that failed, timed out or was cancelled can be retried.';
  end if;
  if exists (select from tq.task_record t where t.process_id = process.id and t.date_finished is null) then
    raise object_in_use using
      message = format('process %s still has shared tasks that other processes wait for', process_id),
      hint = 'Retry it when they have finished.';
  end if;

  task_ids := array(select t.id from tq.task_record t where t.process_id = process.id and t.status <> 'COMPLETED');
  update tq.process p
  set status = 'NEW', error = null, date_finished = null,
    unfinished_leaves = (select count(*) from tq.task_record t where t.id = any (task_ids) and t.children is null)
  where p.id = process.id;
  if task_ids = '{}' then -- The remaining tasks kept running for their followers and have completed.
    update tq.process p set status = 'COMPLETED', date_finished = clock_time where p.id = process.id;
    return;
  end if;
  insert into tq.counted_process (process_id, type, is_running)
  select process.id, l.type, false from tq.process_limit l where l.type = process.type;

  with reset as (
    update tq.task_record t
    set status = 'NEW', failures = 0, share_key = null, leader_id = null, lent_priority = null,
      date_ready = null, date_started = null, date_finished = null,
      unfinished_parents = (select count(*) from tq.task_record p where p.id = any (t.parents) and p.status <> 'COMPLETED')
    where t.id = any (task_ids)
    returning t.id, t.unfinished_parents
  )
  insert into tq.timer (task_id, date_due)
  select id, greatest(clock_time, process.start_at) from reset where unfinished_parents = 0;
  perform tq.fire_timers(clock_time);
  perform tq.wake_runners();
end $$;

comment on function tq.retry is
  'Resumes a failed, timed-out or cancelled process. Completed tasks keep their results; all others run again.';
