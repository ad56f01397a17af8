-- The 20 slowest processes, finished or not.
with slowest as (
  select id, type, status, date_created, coalesce(date_finished, tq.now()) - date_created as total
  from tq.process
  where date_created >= (select tq.now() - coalesce(nullif(current_setting('report.period', true), ''), '24 hours')::interval)
  order by total desc, id
  limit 20
)
select
  p.id as process,
  p.type,
  p.status,
  date_trunc('second', p.date_created) as created,
  count(*) as tasks,
  round(extract(epoch from p.total) * 1000, 1) as total_ms,
  round(extract(epoch from sum(t.queue_time)) * 1000, 1) as queue_ms,
  round(extract(epoch from sum(t.run_time)) * 1000, 1) as execution_ms
from slowest p
join tq.task_time t on t.process_id = p.id
group by p.id, p.type, p.status, p.date_created, p.total
order by p.total desc, p.id;
