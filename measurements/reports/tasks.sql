-- Time per task type, with separate waits for parents and for a slot.
with recent as (
  select t.*
  from tq.process p
  join tq.task_time t on t.process_id = p.id
  where p.date_created >= (select tq.now() - coalesce(nullif(current_setting('report.period', true), ''), '24 hours')::interval)
  offset 0 -- The planner estimates one row for the filter below, and would choose the join accordingly.
), summary as (
  -- Measures are unpivoted after aggregation, which avoids sorting four rows per task.
  select
    t.type,
    count(*),
    array[avg(t.total_time), avg(t.parent_time), avg(t.queue_time), avg(t.run_time)] as means,
    array[
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by t.total_time),
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by t.parent_time),
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by t.queue_time),
      percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by t.run_time)
    ] as percentiles
  from recent t
  where t.status = 'COMPLETED' and t.served_by = 'handler'
  group by t.type
)
select
  type,
  measure,
  count,
  round(extract(epoch from means[place]) * 1000, 1) as avg_ms,
  round(extract(epoch from percentiles[place][1]) * 1000, 1) as p50_ms,
  round(extract(epoch from percentiles[place][2]) * 1000, 1) as p95_ms,
  round(extract(epoch from percentiles[place][3]) * 1000, 1) as max_ms
from summary, unnest('{total,parents,queue,execution}'::text[]) with ordinality m (measure, place)
order by type, place;
