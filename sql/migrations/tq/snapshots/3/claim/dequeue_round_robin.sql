-- Dequeues up to free_slots tasks from some subqueues of from_queue and returns their ids. The result equals that of dequeuing
-- one task at a time: by priority, then round-robin over the processes. If a process has fewer tasks than its allocation, the
-- unused slots are left for the next call. Each process that is served becomes IN_PROGRESS, and its entries move to the end of
-- the queue.
create or replace function tq.dequeue_round_robin(
  from_queue text, subqueues tq.open_lane[], worst_priority int, free_slots int, clock_time timestamptz
) returns bigint[]
language plpgsql as $$
declare
  dequeued_ids bigint[];
  started_ids bigint[];
begin
  with candidate as (
    -- A process with entries for several task types still gets one task per round.
    select entry.*, row_number() over (partition by entry.priority, entry.process_id order by entry.ticket) = 1 as is_first_entry
    from unnest(subqueues) subqueue
    cross join lateral (
      select t.process_id, t.type, t.lent_priority, t.gate, t.priority, t.ticket, t.waiting, t.task_ids, t.next_place
      from tq.turn t
      where t.queue = from_queue and t.type = subqueue.type and t.gate = subqueue.gate and t.priority <= worst_priority
        and (t.priority, t.ticket) >= (subqueue.priority, subqueue.ticket) -- skips the dead rows before the head
      order by t.priority, t.ticket
      limit dequeue_round_robin.free_slots
    ) entry
  ),
  -- Per priority: the slots that more urgent priorities leave, the tasks that are ready, and the order of the processes.
  ranked as (
    select
      candidate.*,
      free_slots - sum(waiting) over (order by priority) + sum(waiting) over peers as remaining_slots,
      sum(waiting) over peers as ready_count,
      count(*) filter (where is_first_entry) over peers as process_count,
      count(*) filter (where is_first_entry) over (peers order by ticket) as process_rank
    from candidate
    window peers as (partition by priority)
  ),
  -- If the slots do not suffice, they are divided evenly, and the first processes get one each of the remainder.
  quota as (
    select
      process_id, type, lent_priority, gate, priority, ticket, task_ids, next_place,
      case
        when ready_count <= remaining_slots then waiting
        else least(waiting, remaining_slots / process_count + is_in_last_round::int)::int
      end as allocated_count,
      nextval('tq.ticket_seq') as next_sequence_number
    from ranked
    cross join lateral (
      select ready_count > remaining_slots and process_rank <= remaining_slots % process_count as is_in_last_round
    ) partial_round
    where ready_count <= remaining_slots or (is_first_entry and process_rank <= remaining_slots)
    order by priority, is_in_last_round, ticket
  ),
  -- Entries that are allocated more tasks than they store inline read the rest from their overflow rows.
  overflow as (
    delete from tq.ready
    where ctid = any (array(
      select r.ctid
      from quota
      cross join lateral (
        select ctid from tq.ready r
        where (r.process_id, r.queue, r.type, r.lent_priority) = (quota.process_id, from_queue, quota.type, quota.lent_priority)
          and r.place >= quota.next_place and r.place < quota.next_place + quota.allocated_count - cardinality(quota.task_ids)
        offset 0
      ) r
      where quota.allocated_count > cardinality(quota.task_ids)
    ))
    returning process_id, type, lent_priority, place, task_ids
  ),
  allocated as (
    select
      process_id, gate, priority, ticket, next_sequence_number, allocated_count,
      quota.task_ids || extra.ids as task_ids,
      quota.next_place + coalesce(cardinality(extra.ids), 0) as next_place
    from quota
    left join (
      select process_id, type, lent_priority, array_agg(id) as ids
      from (select * from overflow order by process_id, type, lent_priority, place) chunk, unnest(chunk.task_ids) id
      group by 1, 2, 3
    ) extra using (process_id, type, lent_priority)
  ),
  -- Changing the sequence number rules out a HOT update anyway, so the entries are deleted and the non-empty ones reinserted.
  deleted as (
    delete from tq.turn t where t.process_id = any (array(select process_id from allocated)) returning t.*
  ),
  reinserted as (
    insert into tq.turn
      (process_id, queue, type, lent_priority, priority, gate, task_ids, waiting, next_place, ticket, date_queued)
    select
      t.process_id, t.queue, t.type, t.lent_priority, t.priority, '',
      coalesce(allocated.task_ids[allocated.allocated_count + 1:], t.task_ids),
      t.waiting - coalesce(allocated.allocated_count, 0),
      coalesce(allocated.next_place, t.next_place),
      case t.queue when from_queue then coalesce(allocated.next_sequence_number, nextval('tq.ticket_seq')) else t.ticket end,
      case t.queue when from_queue then clock_time else t.date_queued end
    from deleted t
    left join allocated using (ticket)
    where t.waiting > coalesce(allocated.allocated_count, 0)
  ),
  started as (
    update tq.process p
    set status = 'IN_PROGRESS', date_started = coalesce(p.date_started, clock_time)
    where p.id = any (array(select process_id from allocated where gate <> ''))
    returning p.id
  )
  select array(select unnest(task_ids[:allocated_count]) from allocated order by priority, ticket), array(select id from started)
  into dequeued_ids, started_ids;

  -- If the limit key has a limit, all subqueues of one call have the same key.
  if (subqueues[1]).enforced_limit_key is not null then
    insert into tq.counted_process (process_id, type, is_running)
    select unnest(started_ids), (subqueues[1]).enforced_limit_key, true
    on conflict (process_id) do update set is_running = true;
  end if;
  return dequeued_ids;
end $$;
