create or replace function tq.claim(runner text, types text[], max_tasks int, lease interval default '30 seconds')
returns table (
  task_id bigint, attempt int, type text, params jsonb, inputs jsonb, process_id bigint, name text, time_limit interval
)
language plpgsql security definer as $$
declare
  match_batch_size constant int := 100;
  max_match_batches constant int := 10;
  match_batch_count int := 0;
  remaining_count int := max_tasks;
  clock_time timestamptz;
  selected record;
  may_have_more_tasks boolean;
  task_ids bigint[];
begin
  if num_nulls(runner, types, max_tasks, lease) > 0 or max_tasks < 0 or lease <= '0' then
    raise invalid_parameter_value using
      message = format(
        'a claim needs a runner, task types, a number of tasks and a lease longer than zero: got runner %L, types %L, max_tasks %L, lease %L',
        runner, types, max_tasks, lease),
      hint = $h$For example: tq.claim('me', '{send_mail}', 10, '30 seconds').$h$;
  end if;
  perform tq.lock_engine();
  clock_time := tq.now();
  perform tq.fire_timers(clock_time);

  while remaining_count > 0 loop
    -- Select the subqueues that have the same queue and process limit as the most urgent entry. They are served down to
    -- worst_priority, where another group of subqueues takes precedence. Shared tasks that await matching (queue '') rank last
    -- after one batch, so that a large number of them cannot delay other tasks.
    select
      l.queue, eligibility.is_eligible, min(l.free_slots) as free_slots, array_agg(l) as subqueues,
      greatest(
        min(l.priority),
        lead(min(l.priority), 1, 2147483647) over (partition by eligibility.is_eligible order by min(eligibility.rank))
      ) as worst_priority
    into selected
    from tq.claimable_subqueue l
    cross join lateral (
      select
        l.type = any (claim.types) and (l.queue <> '' or match_batch_count < max_match_batches) as is_eligible,
        array[(l.queue = '' and match_batch_count > 0)::int, l.priority, l.sequence_number] as rank
    ) eligibility
    group by l.queue, l.enforced_limit_key, eligibility.is_eligible
    order by eligibility.is_eligible desc, min(eligibility.rank)
    limit 1;
    may_have_more_tasks := found;
    exit when selected.is_eligible is not true;

    if selected.queue = '' then
      task_ids := tq.dequeue_round_robin(
        '', selected.subqueues, selected.worst_priority, least(selected.free_slots, match_batch_size), clock_time);
      perform tq.match_shared(task_ids, clock_time);
      match_batch_count := match_batch_count + 1;
      continue;
    end if;

    task_ids := tq.dequeue_round_robin(
      selected.queue, selected.subqueues, selected.worst_priority, least(selected.free_slots, remaining_count), clock_time);
    remaining_count := remaining_count - cardinality(task_ids);
    return query
      with leased as (
        insert into tq.lease (block, tasks, queue, runner, date_started, date_ends)
        select b.block, b.tasks, selected.queue, claim.runner, clock_time, clock_time + claim.lease
        from tq.build_lease_bitmaps(task_ids) b
      )
      select
        t.id, t.attempt + 1, t.type, t.params,
        case when t.parents is null then '{}' else (select i.inputs from tq.get_inputs(t.parents) i) end,
        t.process_id, t.name, t.time_limit
      from unnest(task_ids) claimed (id)
      cross join lateral (select * from tq.task_record r where r.id = claimed.id offset 0) t;
  end loop;

  -- Notify only if this claim dequeued tasks; otherwise idle runners would wake each other in a loop.
  if task_ids is not null and may_have_more_tasks then
    notify tq;
  end if;
end $$;

comment on function tq.claim is
  'Leases up to max_tasks READY tasks of the given types to a runner and returns them. Complete, fail, release or heartbeat each one '
  'before its lease expires.';
