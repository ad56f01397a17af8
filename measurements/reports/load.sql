-- Load by hour and queue. busy_slots is the mean number of concurrently running tasks.
select
  date_trunc('hour', t.date_finished) as hour,
  t.queue,
  count(distinct t.process_id) as processes,
  count(*) as tasks,
  count(*) filter (where t.status in ('FAILED', 'TIMEOUT')) as failed,
  round(extract(epoch from sum(t.run_time)) / 3600, 2) as busy_slots,
  round(extract(epoch from percentile_cont(0.95) within group (order by t.queue_time)) * 1000, 1) as queue_p95_ms
from tq.process p
join tq.task_time t on t.process_id = p.id
where t.date_finished is not null
  and p.date_created >= (select tq.now() - coalesce(nullif(current_setting('report.period', true), ''), '24 hours')::interval)
group by 1, 2
order by 1, 2;
