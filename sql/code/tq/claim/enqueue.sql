-- Returns the primary key of each task's ready queue entry. The queue is '' for a shared task that has not been matched yet.
create or replace function tq.get_ready_queue_keys(task_ids bigint[])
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

-- Appends READY tasks to the ready queue. An entry stores its first chunk_size task ids inline and the rest in overflow rows. A
-- new entry gets the highest sequence number, so it is served last within its priority.
create or replace function tq.enqueue(ready_ids bigint[], clock_time timestamptz) returns void
language plpgsql as $$
declare
  chunk_size constant int := 32; -- task ids per row
begin
  with batch as (
    select process_id, queue, type, lent_priority, array_agg(task_id) as ids
    from (select * from tq.get_ready_queue_keys(ready_ids) order by process_id, queue, type, lent_priority, task_id) sorted
    group by process_id, queue, type, lent_priority
  ),
  upserted as (
    insert into tq.ready_queue_entry as entry
      (process_id, queue, type, lent_priority, task_ids, task_count, next_offset, priority, limit_key, sequence_number, date_queued)
    select
      batch.process_id, batch.queue, batch.type, batch.lent_priority, batch.ids[:chunk_size], cardinality(batch.ids), 0,
      least(process.effective_priority, batch.lent_priority),
      case process.status when 'NEW' then process.type else '' end,
      nextval('tq.ready_queue_seq'),
      clock_time
    from batch
    cross join lateral (
      select p.type, p.status, p.effective_priority from tq.process p where p.id = batch.process_id offset 0
    ) process
    on conflict on constraint ready_queue_entry_pkey do update
    set task_count = entry.task_count + excluded.task_count,
      task_ids = case
        when entry.task_count = cardinality(entry.task_ids) then (entry.task_ids || excluded.task_ids)[:chunk_size]
        else entry.task_ids
      end
    returning process_id, queue, type, lent_priority, next_offset, task_count - cardinality(task_ids) as overflow_count
  ),
  -- The new tasks that do not fit in their entry's task_ids.
  overflow as (
    select
      process_id, queue, type, lent_priority,
      next_offset + greatest(overflow_count - cardinality(ids), 0) as first_offset,
      unnest(ids[greatest(cardinality(ids) - overflow_count, 0) + 1:]) as task_id,
      generate_series(0, least(overflow_count, cardinality(ids)) - 1) as task_index
    from upserted
    join batch using (process_id, queue, type, lent_priority)
    where overflow_count > 0
  )
  insert into tq.ready_queue_overflow (process_id, queue, type, lent_priority, start_offset, task_ids)
  select process_id, queue, type, lent_priority, first_offset + task_index / chunk_size * chunk_size, array_agg(task_id)
  from overflow
  group by 1, 2, 3, 4, 5;
end $$;
