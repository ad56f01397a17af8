-- Compares each process type in this period with the previous period.
with period as (
  select length, tq.now() - length as start_time
  from (select coalesce(nullif(current_setting('report.period', true), ''), '24 hours')::interval as length) chosen
),
process_time as (
  select
    p.type,
    p.date_created >= (select start_time from period) as is_recent,
    p.date_finished - p.date_created as total,
    sum(t.queue_time) as queued,
    sum(t.run_time) as running
  from tq.process p
  join tq.task_time t on t.process_id = p.id
  where p.status = 'COMPLETED' and p.date_created >= (select start_time - length from period)
  group by p.id
),
summary as (
  select
    type,
    is_recent,
    count(*) as processes,
    percentile_cont(0.5) within group (order by total) as p50,
    percentile_cont(0.95) within group (order by total) as p95,
    avg(queued) as queued,
    avg(running) as running
  from process_time
  group by type, is_recent
),
paired as (
  select type, place, measure, max(value) filter (where not is_recent) as before, max(value) filter (where is_recent) as now
  from summary
  cross join lateral (
    values
      (1, 'processes', processes),
      (2, 'total p50 ms', round(extract(epoch from p50) * 1000, 1)),
      (3, 'total p95 ms', round(extract(epoch from p95) * 1000, 1)),
      (4, 'queue avg ms', round(extract(epoch from queued) * 1000, 1)),
      (5, 'execution avg ms', round(extract(epoch from running) * 1000, 1))
  ) m (place, measure, value)
  group by type, place, measure
)
select type, measure, before, now, round(100 * (now - before) / nullif(before, 0), 1) as change_percent
from paired
order by type, place;
