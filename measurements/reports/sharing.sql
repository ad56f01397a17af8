-- How shared tasks were served: by running, by following one in flight, or from the cache.
select
  t.type,
  count(*) as tasks,
  count(*) filter (where t.leader_id is null) as ran,
  count(*) filter (where t.leader_id is not null and not t.is_cache_hit) as followed,
  count(*) filter (where t.is_cache_hit) as cached,
  round(100.0 * count(t.leader_id) / count(*), 1) as hit_percent
from tq.process p
join tq.task t on t.process_id = p.id
where t.share is not null and t.status = 'COMPLETED'
  and p.date_created >= (select tq.now() - coalesce(nullif(current_setting('report.period', true), ''), '24 hours')::interval)
group by t.type
order by t.type;
