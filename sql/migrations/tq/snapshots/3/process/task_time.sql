create or replace view tq.task_time as
select
  t.id, t.process_id, t.name, t.type, t.queue, t.status, t.date_created, t.date_finished,
  case when t.is_cache_hit then 'cache' when t.leader_id is not null then 'leader' else 'handler' end as served_by,
  spent.total as total_time,
  spent.total - spent.queued - spent.running as parent_time,
  spent.queued as queue_time,
  spent.running as run_time
from tq.task t
cross join (select tq.now() as moment offset 0) clock
cross join lateral (
  select
    coalesce(t.date_finished, clock.moment) - t.date_created as total,
    coalesce(t.earlier_queue_time, '0') + coalesce(
      case when t.leader_id is null then coalesce(t.date_started, t.date_finished, clock.moment) - t.date_ready end, '0'
    ) as queued,
    coalesce(t.earlier_run_time, '0') + coalesce(coalesce(t.date_finished, clock.moment) - t.date_started, '0') as running
) spent;

comment on view tq.task_time is
  'Where each task''s time went: waiting for parents (or a leader, or a timer), waiting for a slot, and running.';
