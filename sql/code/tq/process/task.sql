create or replace view tq.task as
select
  t.id, t.process_id, t.name, t.type, t.queue,
  case when l.runner is null then t.status else 'IN_PROGRESS' end as status,
  t.attempt + (l.runner is not null)::int as attempt,
  t.failures, t.max_attempts, t.time_limit,
  coalesce(l.runner, t.runner) as runner,
  t.date_created, t.date_ready, coalesce(l.date_started, t.date_started) as date_started, t.date_finished,
  l.date_ends as date_lease_ends,
  t.earlier_queue_time, t.earlier_run_time,
  t.parents, t.children, t.unfinished_parents,
  t.share, case when tq.can_read_payload(t.process_id) then t.share_key end as share_key,
  t.leader_id, t.is_cache_hit, t.lent_priority,
  case when tq.can_read_payload(t.process_id) then t.params end as params,
  case when tq.can_read_payload(t.process_id) then t.result end as result,
  tq.mask_error(t.error, tq.can_read_payload(t.process_id)) as error
from tq.task_record t
left join lateral (
  select l.runner, l.date_started, l.date_ends
  from tq.lease l
  where t.status = 'READY' and l.block = tq.get_lease_block(t.id) and l.tasks & tq.get_lease_bit(t.id) <> 0
  limit 1
) l on true;

comment on view tq.task is
  'One row per task, with its current status. params, result and share_key are null unless tq.can_read_payload is true.';
comment on column tq.task.status is
  'NEW (waits for parents, a leader or a time), READY, IN_PROGRESS, then COMPLETED, FAILED, TIMEOUT or CANCELLED.';
comment on column tq.task.attempt is
  'The number of times the task was claimed. tq.complete, tq.fail and the other reports must pass the latest number.';
comment on column tq.task.failures is 'The number of failed attempts, which is limited by max_attempts.';
comment on column tq.task.date_ready is 'When it last became READY.';
comment on column tq.task.date_started is 'When the task was last claimed. Null if it reused another task''s result.';
comment on column tq.task.earlier_queue_time is 'Time spent READY before date_ready.';
comment on column tq.task.earlier_run_time is 'Time spent running before date_ready.';
comment on column tq.task.share is
  'The maximum age of an identical task''s result that this task may reuse. Null if the task is not shared.';
comment on column tq.task.leader_id is 'The task whose result this task waits for or reused.';
comment on column tq.task.lent_priority is
  'The priority inherited from the most urgent task of another process that waits for this task.';
comment on column tq.task.error is 'The latest error, even if a later attempt succeeded.';
