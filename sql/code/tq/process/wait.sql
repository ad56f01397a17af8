create or replace function tq.has_completed(process_id bigint, waiting_since timestamptz, timeout interval)
returns boolean
language plpgsql security definer as $$
declare
  process tq.process := tq.get_process(process_id);
begin
  if process.status = 'COMPLETED' then
    return true;
  elsif process.date_finished is not null then
    raise using
      errcode = case process.status when 'CANCELLED' then 'TQ003' else 'TQ002' end,
      message = tq.mask_error(process.error, tq.can_read_payload(process_id)),
      detail = format('Process %s of type %s is %s.', process.id, process.type, process.status),
      hint = format('Its tasks are in tq.task. tq.retry(%s) resumes it.', process.id);
  elsif clock_timestamp() >= waiting_since + timeout then
    raise sqlstate 'TQ004' using
      message = format('process %s is still %s after %s', process.id, process.status, timeout),
      hint = 'The process was not cancelled. Check in tq.live_runner that a runner is up.';
  end if;
  return false;
end $$;

comment on function tq.has_completed is
  'Internal. Polls a process once for tq.wait, and raises an error if it failed or the timeout has passed.';

-- Sleeps for 2% of the time since waiting_since, up to 100 ms. Postgres rounds up to whole milliseconds.
create or replace function tq.sleep_with_backoff(waiting_since timestamptz) returns void
language plpgsql as $$
begin
  perform pg_sleep(least(0.00005 + date_part('epoch', clock_timestamp() - waiting_since) / 50, 0.1));
end $$;

comment on function tq.sleep_with_backoff is 'Internal. Sleeps between two polls of tq.wait.';

-- A procedure that commits cannot have a SET clause, so every name is schema-qualified.
create or replace procedure tq.wait(process_id bigint, timeout interval default '1 hour')
language plpgsql as $$
declare
  start_time pg_catalog.timestamptz := pg_catalog.clock_timestamp();
begin
  while not tq.has_completed(process_id, start_time, timeout) loop
    commit;
    set transaction isolation level read committed;
    perform tq.sleep_with_backoff(start_time);
  end loop;
end $$;

comment on procedure tq.wait is
  'Commits, then waits until a process completes. Raises TQ002 if it failed, TQ003 if it was cancelled, and TQ004 after timeout.';
