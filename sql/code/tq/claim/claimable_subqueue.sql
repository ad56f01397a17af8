-- A subqueue consists of the ready queue entries with the same queue, task type and limit key. This view returns the first entry
-- of each subqueue whose limits allow a claim, and the number of tasks that may start. It is a loose index scan, so its cost
-- depends on the number of subqueues and not on the backlog.
create or replace view tq.claimable_subqueue as
with recursive head as (
  (
    select t.queue, t.type, t.limit_key, t.priority, t.sequence_number
    from tq.ready_queue_entry t
    order by t.queue, t.type, t.limit_key, t.priority, t.sequence_number
    limit 1
  )
  union all
  select next_head.*
  from head
  cross join lateral (
    select t.queue, t.type, t.limit_key, t.priority, t.sequence_number
    from tq.ready_queue_entry t
    where (t.queue, t.type, t.limit_key) > (head.queue, head.type, head.limit_key)
    order by t.queue, t.type, t.limit_key, t.priority, t.sequence_number
    limit 1
  ) next_head
),
capacity as materialized (
  select
    head.*,
    (
      select case
        when q.is_paused then 0
        when q.max_running is not null then q.max_running - q.running
      end
      from tq.queue_load q
      where q.name = head.queue
    ) as free_queue_slots,
    (
      select l.max_running - (select count(*) from tq.counted_process c where c.type = l.type and c.is_running)
      from tq.process_limit l
      where l.type = head.limit_key and l.max_running is not null
    ) as free_process_slots
  from head
)
select
  queue, type, limit_key, priority, sequence_number,
  case when free_process_slots is not null then limit_key end as enforced_limit_key,
  least(free_queue_slots, free_process_slots)::int as free_slots -- null if unlimited
from capacity
where least(free_queue_slots, free_process_slots, 1) > 0;
