create or replace function tq.release(task_id bigint, attempt int, delay interval default '0') returns boolean
language plpgsql security definer as $$
begin
  if not tq.holds(task_id, attempt) then
    return false;
  end if;
  perform tq.postpone_task(task_id, delay);
  perform tq.wake_runners();
  return true;
end $$;

comment on function tq.release is
  'Returns a running task to the queue, to run again after delay. This does not count as a failure. Returns false if the attempt is '
  'stale.';
