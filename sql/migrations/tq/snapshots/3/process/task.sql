-- A process's params, results and errors may hold personal data. They are visible to the role that submitted it, and
-- to roles that may select tq.process.error. The role is the session's, also within a security definer function.
create or replace function tq.can_read_payload(process_id bigint) returns boolean
language plpgsql stable security definer as $$
declare
  caller constant name := coalesce(nullif(current_setting('role'), 'none'), session_user);
begin
  if has_column_privilege(caller, 'tq.process'::regclass, 'error', 'select') then
    return true;
  end if;
  return exists (select from tq.process p where p.id = process_id and p.submitted_by = caller);
end $$;

comment on function tq.can_read_payload is
  'Whether you may read a process''s params, results and errors. A reader may only for processes that it submitted.';

create or replace function tq.mask_error(error text, is_visible boolean) returns text
language sql immutable
return case when error is null or is_visible then error else 'the error is hidden, since another submitted the process' end;

comment on function tq.mask_error is 'Internal. Returns error, or a fixed text in its place unless is_visible.';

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
  where t.status = 'READY' and l.block = tq.lease_block(t.id) and l.tasks & tq.lease_bit(t.id) <> 0
  limit 1
) l on true;

comment on view tq.task is 'One task of a process. Its params, result and share_key are null unless tq.can_read_payload.';
comment on column tq.task.status is
  'NEW (waits for parents, a leader or a time), READY, IN_PROGRESS, then COMPLETED, FAILED, TIMEOUT or CANCELLED.';
comment on column tq.task.attempt is 'How often it was claimed. Every report must quote the latest number.';
comment on column tq.task.failures is 'Attempts that count towards max_attempts.';
comment on column tq.task.date_ready is 'When it last became READY.';
comment on column tq.task.date_started is 'When it was last claimed. Null if it took another task''s result.';
comment on column tq.task.earlier_queue_time is 'Time spent READY before date_ready.';
comment on column tq.task.earlier_run_time is 'Time spent running before date_ready.';
comment on column tq.task.share is 'How old a result of the same work may be and still serve. Null: not shared.';
comment on column tq.task.leader_id is 'The task that it follows, or whose cached result it took.';
comment on column tq.task.lent_priority is 'The priority of the most urgent task of another process that waits for it.';
comment on column tq.task.error is 'The latest failure, also if a later attempt succeeded.';
