-- Dequeues up to free_slots tasks from some subqueues of from_queue and returns their ids. The result equals that of dequeuing
-- one task at a time: by priority, then round-robin over the processes. If a process has fewer tasks than its allocation, the
-- unused slots are left for the next call. Each process that is served becomes IN_PROGRESS, and its entries move to the end of
-- the queue.
create or replace function tq.dequeue_round_robin(
  from_queue text, subqueues tq.claimable_subqueue[], worst_priority int, free_slots int, clock_time timestamptz
) returns bigint[]
language plpgsql as $$
declare
  dequeued_ids bigint[];
  started_ids bigint[];
begin
  with candidate as (
    -- A process with entries for several task types still gets one task per round.
    select entry.*, row_number() over (partition by entry.priority, entry.process_id order by entry.sequence_number) = 1 as is_first_entry
    from unnest(subqueues) subqueue
    cross join lateral (
      select t.process_id, t.type, t.lent_priority, t.limit_key, t.priority, t.sequence_number, t.task_count, t.task_ids, t.next_offset
      from tq.ready_queue_entry t
      where t.queue = from_queue and t.type = subqueue.type and t.limit_key = subqueue.limit_key and t.priority <= worst_priority
        and (t.priority, t.sequence_number) >= (subqueue.priority, subqueue.sequence_number) -- skips the dead rows before the head
      order by t.priority, t.sequence_number
      limit dequeue_round_robin.free_slots
    ) entry
  ),
  -- Per priority: the slots that more urgent priorities leave, the tasks that are ready, and the order of the processes.
  ranked as (
    select
      candidate.*,
      free_slots - sum(task_count) over (order by priority) + sum(task_count) over peers as remaining_slots,
      sum(task_count) over peers as ready_count,
      count(*) filter (where is_first_entry) over peers as process_count,
      count(*) filter (where is_first_entry) over (peers order by sequence_number) as process_rank
    from candidate
    window peers as (partition by priority)
  ),
  -- If the slots do not suffice, they are divided evenly, and the first processes get one each of the remainder.
  quota as (
    select
      process_id, type, lent_priority, limit_key, priority, sequence_number, task_ids, next_offset,
      case
        when ready_count <= remaining_slots then task_count
        else least(task_count, remaining_slots / process_count + is_in_last_round::int)::int
      end as allocated_count,
      nextval('tq.ready_queue_seq') as next_sequence_number
    from ranked
    cross join lateral (
      select ready_count > remaining_slots and process_rank <= remaining_slots % process_count as is_in_last_round
    ) partial_round
    where ready_count <= remaining_slots or (is_first_entry and process_rank <= remaining_slots)
    order by priority, is_in_last_round, sequence_number
  ),
  -- Entries that are allocated more tasks than they store inline read the rest from their overflow rows.
  overflow as (
    delete from tq.ready_queue_overflow
    where ctid = any (array(
      select r.ctid
      from quota
      cross join lateral (
        select ctid from tq.ready_queue_overflow r
        where (r.process_id, r.queue, r.type, r.lent_priority) = (quota.process_id, from_queue, quota.type, quota.lent_priority)
          and r.start_offset >= quota.next_offset and r.start_offset < quota.next_offset + quota.allocated_count - cardinality(quota.task_ids)
        offset 0
      ) r
      where quota.allocated_count > cardinality(quota.task_ids)
    ))
    returning process_id, type, lent_priority, start_offset, task_ids
  ),
  allocated as (
    select
      process_id, limit_key, priority, sequence_number, next_sequence_number, allocated_count,
      quota.task_ids || extra.ids as task_ids,
      quota.next_offset + coalesce(cardinality(extra.ids), 0) as next_offset
    from quota
    left join (
      select process_id, type, lent_priority, array_agg(id) as ids
      from (select * from overflow order by process_id, type, lent_priority, start_offset) chunk, unnest(chunk.task_ids) id
      group by 1, 2, 3
    ) extra using (process_id, type, lent_priority)
  ),
  -- Changing the sequence number rules out a HOT update anyway, so the entries are deleted and the non-empty ones reinserted.
  deleted as (
    delete from tq.ready_queue_entry t where t.process_id = any (array(select process_id from allocated)) returning t.*
  ),
  reinserted as (
    insert into tq.ready_queue_entry
      (process_id, queue, type, lent_priority, priority, limit_key, task_ids, task_count, next_offset, sequence_number, date_queued)
    select
      t.process_id, t.queue, t.type, t.lent_priority, t.priority, '',
      coalesce(allocated.task_ids[allocated.allocated_count + 1:], t.task_ids),
      t.task_count - coalesce(allocated.allocated_count, 0),
      coalesce(allocated.next_offset, t.next_offset),
      case t.queue when from_queue then coalesce(allocated.next_sequence_number, nextval('tq.ready_queue_seq')) else t.sequence_number end,
      case t.queue when from_queue then clock_time else t.date_queued end
    from deleted t
    left join allocated using (sequence_number)
    where t.task_count > coalesce(allocated.allocated_count, 0)
  ),
  started as (
    update tq.process p
    set status = 'IN_PROGRESS', date_started = coalesce(p.date_started, clock_time)
    where p.id = any (array(select process_id from allocated where limit_key <> ''))
    returning p.id
  )
  select array(select unnest(task_ids[:allocated_count]) from allocated order by priority, sequence_number), array(select id from started)
  into dequeued_ids, started_ids;

  -- If the limit key has a limit, all subqueues of one call have the same key.
  if (subqueues[1]).enforced_limit_key is not null then
    insert into tq.counted_process (process_id, type, is_running)
    select unnest(started_ids), (subqueues[1]).enforced_limit_key, true
    on conflict (process_id) do update set is_running = true;
  end if;
  return dequeued_ids;
end $$;
