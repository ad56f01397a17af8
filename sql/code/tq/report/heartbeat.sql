create or replace function tq.heartbeat(task_ids bigint[], attempts int[], lease interval default '30 seconds')
returns table (task_id bigint, attempt int)
language plpgsql security definer as $$
declare
  leased_ids bigint[];
  leased_attempts int[];
begin
  if (lease > '0') is not true then
    raise invalid_parameter_value using
      message = format('a lease must be longer than zero, not %L', lease), hint = 'Use tq.release to return a task to the queue.';
  end if;
  perform tq.lock_engine();
  select coalesce(array_agg(t.id), '{}'), coalesce(array_agg(t.attempt), '{}') into leased_ids, leased_attempts
  from unnest(task_ids, attempts) reported (task_id, attempt)
  join tq.task t on t.id = reported.task_id and t.attempt = reported.attempt
  where t.id = any (task_ids) and t.status = 'IN_PROGRESS';

  perform tq.end_leases(leased_ids, new_end => tq.now() + lease);
  return query select * from unnest(task_ids, attempts) except select * from unnest(leased_ids, leased_attempts);
end $$;

comment on function tq.heartbeat is 'Renews the leases of running attempts. Returns the stale attempts, whose handlers should stop.';
