create or replace function tq.watchdog() returns void
language plpgsql security definer as $$
declare
  moment timestamptz := tq.now();
  -- Reading the whole backlog comes first, before anything has taken the engine lock.
  risen record := tq.risen_processes(moment);
begin
  perform tq.expire_unclaimed(moment);
  perform tq.rescue_tasks(moment);
  if risen.process_ids is not null then
    perform tq.raise_priorities(risen.process_ids, risen.priorities, moment);
  end if;
  perform tq.wake_runners();
end $$;

comment on function tq.watchdog is
  'Takes back lost and overdue tasks, times out unclaimed ones, and raises priorities for age and deadlines.';
