-- summary is constant text and can be shown without authentication. detail contains role names, task types and errors.
create or replace function tq.find_faults(types text[] default null)
returns table (check_name text, summary text, detail text)
language plpgsql security definer as $$
declare
  max_lock_wait constant interval := interval '5 seconds';
  max_claim_wait constant interval := interval '1 minute';
  claim_cutoff timestamptz := tq.now() - max_claim_wait;
begin
  return query
    with engine_lock as materialized (
      select l.pid, l.granted, l.mode, l.waitstart
      from pg_locks l
      where l.relation = 'tq.engine_lock'::regclass and l.database = (select d.oid from pg_database d where d.datname = current_database())
    )
    select 'lock', 'an open transaction holds the task queue''s lock', format(
      'claims have waited over %s for backend %s (role %s, application "%s"): end its transaction, or run select pg_terminate_backend(%2$s)',
      max_lock_wait, holder.pid, a.usename, a.application_name)
    from engine_lock holder
    left join pg_stat_activity a on a.pid = holder.pid
    where holder.granted and holder.mode <> 'AccessShareLock'
      and exists (select from engine_lock waiter where waiter.waitstart < clock_timestamp() - max_lock_wait)
    limit 1;
  if found then
    return; -- The holder may have locked the tables that are read below.
  end if;

  -- tq.claimable_subqueue excludes tasks that wait for a limit or in a paused queue. A recent lease shows that a backlog is being served.
  return query
    select 'claims', 'no runner claims the ready tasks', format(
      'tasks of type "%s" have been ready for over %s, and no limit applies: %s', overdue.type, max_claim_wait,
      coalesce(
        (
          select 'the slots or the claim loop of each runner for that type are stalled: ' || string_agg(
            format('%s (%s running)', r.name, (select coalesce(sum(bit_count(l.tasks::bit(64))), 0) from tq.lease l where l.runner = r.name)),
            ', ' order by r.name)
          from tq.live_runner r
          where overdue.type = any (r.types)
        ),
        'start a runner that handles that type'
      ))
    from (
      select distinct subqueue.type
      from tq.claimable_subqueue subqueue
      where (types is null or subqueue.type = any (types))
        and (
          select t.date_queued from tq.ready_queue_entry t
          where (t.queue, t.type, t.limit_key, t.priority, t.sequence_number) = (subqueue.queue, subqueue.type, subqueue.limit_key, subqueue.priority, subqueue.sequence_number)
        ) < claim_cutoff
        and not exists (
          select from tq.lease l
          where l.date_started >= claim_cutoff
            and coalesce((select subqueue.type = any (r.types) from tq.runner r where r.name = l.runner), l.queue = subqueue.queue)
        )
    ) overdue
    order by overdue.type;

  return query
    select 'chores', 'a chore of the task queue is failing', format('%s failed: %s', tq.get_chore_function(c.name), c.last_error)
    from tq.chore c
    where c.last_error is not null
    order by c.name;
end $$;

comment on function tq.find_faults is
  'Returns one row per problem that blocks the queue: a long-held engine lock, READY tasks of the given types (default: all) that no '
  'runner claims, or a failing maintenance job.';
