create or replace function tq.heartbeat(task_ids bigint[], attempts int[], lease interval default '30 seconds')
returns table (task_id bigint, attempt int)
language plpgsql security definer as $$
declare
  held_ids bigint[];
  held_attempts int[];
begin
  if (lease > '0') is not true then
    raise invalid_parameter_value using message = 'a lease must be longer than zero', hint = 'tq.release hands a task back.';
  end if;
  perform tq.lock_engine();
  select coalesce(array_agg(t.id), '{}'), coalesce(array_agg(t.attempt), '{}') into held_ids, held_attempts
  from unnest(task_ids, attempts) beat (task_id, attempt)
  join tq.task t on t.id = beat.task_id and t.attempt = beat.attempt
  where t.id = any (task_ids) and t.status = 'IN_PROGRESS';

  perform tq.end_leases(held_ids, new_end => tq.now() + lease);
  return query select * from unnest(task_ids, attempts) except select * from unnest(held_ids, held_attempts);
end $$;

comment on function tq.heartbeat is 'Renews leases. Returns the attempts that have lost their task and should stop.';
