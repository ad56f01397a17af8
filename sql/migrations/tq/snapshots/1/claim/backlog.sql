create or replace view tq.backlog as
select
  q.name as queue, q.max_running, q.is_paused,
  (select count(*) from tq.lease l where l.queue = q.name) as running,
  coalesce(sum(t.waiting), 0) as ready,
  count(distinct t.process_id) as processes,
  tq.now() - min(t.date_queued) as longest_wait
from tq.queue q
left join tq.turn t on t.queue = q.name
group by q.name, q.max_running, q.is_paused;

comment on view tq.backlog is 'Each queue now: tasks running and READY, their processes, and the longest wait for a turn.';
