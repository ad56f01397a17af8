create or replace view tq.backlog as
select
  q.name as queue, q.max_running, q.is_paused, q.running,
  queued.ready, queued.processes, tq.now() - queued.oldest_date_queued as longest_wait
from tq.queue_load q
cross join lateral (
  select coalesce(sum(t.task_count), 0) as ready, count(distinct t.process_id) as processes, min(t.date_queued) as oldest_date_queued
  from tq.ready_queue_entry t
  where t.queue = q.name
) queued;

comment on view tq.backlog is
  'One row per queue: its limit, the numbers of running and READY tasks, the number of waiting processes, and the longest current '
  'wait.';
