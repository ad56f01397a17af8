create or replace function tq.claim(runner text, types text[], max_tasks int, lease interval default '30 seconds')
returns table (
  task_id bigint, attempt int, type text, params jsonb, inputs jsonb, process_id bigint, name text, time_limit interval
)
language plpgsql security definer as $$
declare
  match_batch constant int := 100;
  max_match_batches constant int := 10;
  match_batches int := 0;
  wanted int := max_tasks;
  moment timestamptz;
  best record;
  may_leave_work boolean;
  task_ids bigint[];
begin
  if num_nulls(runner, types, max_tasks, lease) > 0 or max_tasks < 0 or lease <= '0' then
    raise invalid_parameter_value using
      message = 'a claim needs a runner, task types, a number of tasks and a lease longer than zero',
      hint = $h$For example: tq.claim('me', '{send_mail}', 10, '30 seconds').$h$;
  end if;
  perform tq.lock_engine();
  moment := tq.now();
  perform tq.ring_timers(moment);

  while wanted > 0 loop
    -- The lanes under the same limits as the most urgent turn. They are served down
    -- to the priority at which other lanes have a claim. Shared tasks that await
    -- matching (queue '') go last after one batch, so that a flood of them holds up nothing.
    select
      l.queue, mine.is_mine, min(l.room) as room, array_agg(l) as lanes,
      greatest(min(l.priority), lead(min(l.priority), 1, 2147483647) over (partition by mine.is_mine order by min(mine.rank)))
        as worst_priority
    into best
    from tq.open_lane l
    cross join lateral (
      select
        l.type = any (claim.types) and (l.queue <> '' or match_batches < max_match_batches) as is_mine,
        array[(l.queue = '' and match_batches > 0)::int, l.priority, l.ticket] as rank
    ) mine
    group by l.queue, l.limited_gate, mine.is_mine
    order by mine.is_mine desc, min(mine.rank)
    limit 1;
    may_leave_work := found;
    exit when best.is_mine is not true;

    if best.queue = '' then
      task_ids := tq.take_turns('', best.lanes, best.worst_priority, least(best.room, match_batch), moment);
      perform tq.match_shared(task_ids, moment);
      match_batches := match_batches + 1;
      continue;
    end if;

    task_ids := tq.take_turns(best.queue, best.lanes, best.worst_priority, least(best.room, wanted), moment);
    wanted := wanted - cardinality(task_ids);
    return query
      with leased as (
        insert into tq.lease (block, tasks, queue, runner, date_started, date_ends)
        select b.block, b.tasks, best.queue, claim.runner, moment, moment + claim.lease from tq.lease_bitmaps(task_ids) b
      )
      select
        t.id, t.attempt + 1, t.type, t.params,
        case when t.parents is null then '{}' else (select i.inputs from tq.inputs(t.parents) i) end,
        t.process_id, t.name, t.time_limit
      from unnest(task_ids) taken (id)
      cross join lateral (select * from tq.task_record r where r.id = taken.id offset 0) t;
  end loop;

  -- A claim that changed nothing tells nobody, or idle runners would keep waking each other.
  if task_ids is not null and may_leave_work then
    notify tq;
  end if;
end $$;

comment on function tq.claim is
  'Starts up to max_tasks READY tasks of the given types and returns them. Report on each before its lease ends.';
