create or replace function tq.watchdog() returns void
language plpgsql security definer as $$
declare
  clock_time timestamptz := tq.now();
  -- This scans the whole backlog, so it runs before the engine lock is taken.
  priority_changes record := tq.list_priority_changes(clock_time);
begin
  perform tq.expire_unclaimed(clock_time);
  perform tq.rescue_tasks(clock_time);
  if priority_changes.process_ids is not null then
    perform tq.raise_priorities(priority_changes.process_ids, priority_changes.priorities, clock_time);
  end if;
  perform tq.wake_runners();
end $$;

comment on function tq.watchdog is
  'Fails attempts whose lease or time limit has expired, times out unclaimed tasks, and raises priorities by age and deadline.';
