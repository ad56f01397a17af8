create or replace view tq.task_time as
select
  t.id, t.process_id, t.name, t.type, t.queue, t.status, t.date_created, t.date_finished,
  case when t.is_cache_hit then 'cache' when t.leader_id is not null then 'leader' else 'handler' end as served_by,
  duration.total as total_time,
  duration.total - duration.queued - duration.running as parent_time,
  duration.queued as queue_time,
  duration.running as run_time
from tq.task t
cross join (select tq.now() as clock_time offset 0) clock
cross join lateral (
  select
    coalesce(t.date_finished, clock.clock_time) - t.date_created as total,
    coalesce(t.earlier_queue_time, '0') + coalesce(
      case when t.leader_id is null then coalesce(t.date_started, t.date_finished, clock.clock_time) - t.date_ready end, '0'
    ) as queued,
    coalesce(t.earlier_run_time, '0') + coalesce(coalesce(t.date_finished, clock.clock_time) - t.date_started, '0') as running
) duration;

comment on view tq.task_time is
  'The duration of each task, split into waiting for parents, a leader or a timer (parent_time), waiting for a slot (queue_time) and '
  'running (run_time).';
