create or replace function tq.holds(task_id bigint, attempt int) returns boolean
language plpgsql security definer as $$
begin
  perform tq.lock_engine();
  return exists (select from tq.task t where t.id = task_id and t.attempt = holds.attempt and t.status = 'IN_PROGRESS');
end $$;

comment on function tq.holds is
  'Returns whether an attempt still holds its task''s lease. Takes the engine lock, so the result stays valid, and the queue is '
  'blocked, until the transaction ends.';
