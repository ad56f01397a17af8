-- Time per process type. Queue and execution are summed over a process's tasks.
with task_totals as (
  select
    p.type,
    p.date_finished - p.date_created as total,
    coalesce(p.date_started, p.date_finished) - p.date_created as before_start,
    sum(t.queue_time) as queued,
    sum(t.run_time) as running
  from tq.process p
  join tq.task_time t on t.process_id = p.id
  where p.status = 'COMPLETED'
    and p.date_created >= (select tq.now() - coalesce(nullif(current_setting('report.period', true), ''), '24 hours')::interval)
  group by p.id
), summary as (
  select
    type,
    count(*),
    array[avg(total), avg(before_start), avg(queued), avg(running)] as means,
    array[
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by total),
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by before_start),
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by queued),
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by running)
    ] as percentiles
  from task_totals
  group by type
)
select
  type,
  measure,
  count,
  round(extract(epoch from means[place]) * 1000, 1) as avg_ms,
  round(extract(epoch from percentiles[place][1]) * 1000, 1) as p50_ms,
  round(extract(epoch from percentiles[place][2]) * 1000, 1) as p95_ms,
  round(extract(epoch from percentiles[place][3]) * 1000, 1) as max_ms
from summary, unnest('{total,before start,queue,execution}'::text[]) with ordinality m (measure, place)
order by type, place;
