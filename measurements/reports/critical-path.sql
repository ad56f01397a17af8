-- The chain of tasks that determined the finish time of one process (default: the latest).
with recursive path (id, depth) as (
  (
    select t.id, 0
    from tq.task t
    where t.process_id = (
      select coalesce(nullif(current_setting('report.process', true), '')::bigint, max(id)) from tq.process
    )
    order by t.date_finished desc, t.children is null desc, t.id
    limit 1
  )
  union all
  select cause.id, path.depth + 1
  from path
  join tq.task t on t.id = path.id
  cross join lateral (
    select earlier.id
    from tq.task earlier
    where earlier.id = any (
        case
          when t.leader_id is not null and not t.is_cache_hit then array[t.leader_id]
          when t.parents is not null then t.parents
          -- A parent from tq.add_parents implicitly depends on the earlier parents of its child.
          else array(
            select sibling.id
            from tq.task child
            join tq.task sibling on sibling.id = any (child.parents)
            where child.id = any (t.children) and sibling.date_created < t.date_created
          )
        end
      )
    order by earlier.date_finished desc, earlier.id desc
    limit 1
  ) cause
) cycle id set is_cycle using trail
select
  t.process_id as process,
  t.name as task,
  t.type,
  t.queue,
  t.status,
  t.served_by,
  round(extract(epoch from t.queue_time) * 1000, 1) as queue_ms,
  round(extract(epoch from t.run_time) * 1000, 1) as execution_ms,
  t.date_finished as finished
from path
join tq.task_time t using (id)
where not is_cycle
order by path.depth desc;
