-- Where tasks wait when they are READY: the keys of their turns.
create or replace function tq.task_places(task_ids bigint[])
returns table (process_id bigint, queue text, type text, lent_priority int, task_id bigint)
language sql stable
begin atomic
  select
    t.process_id,
    case when t.share is not null and t.share_key is null then '' else t.queue end,
    t.type,
    coalesce(t.lent_priority, 2147483647),
    t.id
  from tq.task_record t
  where t.id = any (task_ids)
  offset 0;
end;

-- Puts READY tasks in line. A process that has no turn yet joins the back.
create or replace function tq.enqueue(ready_ids bigint[], moment timestamptz) returns void
language plpgsql as $$
declare
  run constant int := 32; -- tasks to a row
begin
  with line as (
    select process_id, queue, type, lent_priority, array_agg(task_id) as ids
    from (select * from tq.task_places(ready_ids) order by process_id, queue, type, lent_priority, task_id) placed
    group by process_id, queue, type, lent_priority
  ),
  joined as (
    insert into tq.turn as turn
      (process_id, queue, type, lent_priority, task_ids, waiting, next_place, priority, gate, ticket, date_queued)
    select
      line.process_id, line.queue, line.type, line.lent_priority, line.ids[:run], cardinality(line.ids), 0,
      least(process.effective_priority, line.lent_priority),
      case process.status when 'NEW' then process.type else '' end,
      nextval('tq.ticket_seq'),
      moment
    from line
    cross join lateral (
      select p.type, p.status, p.effective_priority from tq.process p where p.id = line.process_id offset 0
    ) process
    on conflict on constraint turn_pkey do update
    set waiting = turn.waiting + excluded.waiting,
      task_ids = case
        when turn.waiting = cardinality(turn.task_ids) then (turn.task_ids || excluded.task_ids)[:run]
        else turn.task_ids
      end
    returning process_id, queue, type, lent_priority, next_place, waiting - cardinality(task_ids) as behind
  ),
  -- The last of the new tasks, for which the turn had no room.
  spilled as (
    select
      process_id, queue, type, lent_priority,
      next_place + greatest(behind - cardinality(ids), 0) as first_place,
      unnest(ids[greatest(cardinality(ids) - behind, 0) + 1:]) as task_id,
      generate_series(0, least(behind, cardinality(ids)) - 1) as n
    from joined
    join line using (process_id, queue, type, lent_priority)
    where behind > 0
  )
  insert into tq.ready (process_id, queue, type, lent_priority, place, task_ids)
  select process_id, queue, type, lent_priority, first_place + n / run * run, array_agg(task_id)
  from spilled
  group by 1, 2, 3, 4, 5;
end $$;
