create or replace function tq.heartbeat(task_ids bigint[], attempts int[], lease interval default '30 seconds')
returns table (task_id bigint, attempt int)
language plpgsql security definer as $$
declare
  expires timestamptz;
begin
  perform tq.lock_engine();
  expires := tq.now() + lease;
  return query
    with beat as (
      select
        b.task_id, b.attempt,
        coalesce((select t.attempt = b.attempt and t.status = 'IN_PROGRESS' from tq.task t where t.id = b.task_id), false) as is_held
      from unnest(task_ids, attempts) b (task_id, attempt)
    ),
    renewed as (
      update tq.lease l set date_expires = expires where l.task_id = any (array(select b.task_id from beat b where b.is_held))
    )
    select b.task_id, b.attempt from beat b where not b.is_held;
end $$;

comment on function tq.heartbeat is 'Renews leases. Returns the attempts that have lost their task and should stop.';
