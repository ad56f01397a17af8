-- Removes removed_ids from the ready queue and returns those that were in it. Overflow offsets must be contiguous, so each
-- affected entry is deleted and its other tasks are enqueued again.
create or replace function tq.dequeue(removed_ids bigint[], clock_time timestamptz) returns bigint[]
language plpgsql as $$
declare
  entry_key record;
  deleted_ids bigint[] := '{}'::bigint[];
begin
  for entry_key in select distinct process_id, queue, type, lent_priority from tq.get_ready_queue_keys(removed_ids) loop
    with deleted_entry as (
      delete from tq.ready_queue_entry t
      where t.process_id = entry_key.process_id
        and (t.queue, t.type, t.lent_priority) is not distinct from (entry_key.queue, entry_key.type, entry_key.lent_priority)
      returning t.task_ids
    ),
    deleted_overflow as (
      delete from tq.ready_queue_overflow r
      where (r.process_id, r.queue, r.type, r.lent_priority)
        = (entry_key.process_id, entry_key.queue, entry_key.type, entry_key.lent_priority)
      returning r.task_ids
    )
    select deleted_ids || array(select unnest(task_ids) from deleted_entry union all select unnest(task_ids) from deleted_overflow)
    into deleted_ids;
  end loop;

  if deleted_ids = '{}' then
    return deleted_ids;
  end if;
  perform tq.enqueue(array(select unnest(deleted_ids) except select unnest(removed_ids)), clock_time);
  return array(select unnest(deleted_ids) intersect select unnest(removed_ids));
end $$;
