create or replace function tq.forget(process_id bigint default null, task_id bigint default null) returns int
language plpgsql security definer as $$
declare
  deleted_count int;
begin
  perform tq.lock_engine();
  delete from tq.share s
  where s.key = any (array(
    select t.share_key from tq.task_record t where t.process_id = forget.process_id
    union all
    select t.share_key from tq.task_record t where t.id = forget.task_id
  ));
  get diagnostics deleted_count = row_count;
  return deleted_count;
end $$;

comment on function tq.forget is
  'Deletes the cached results of a process or a task and returns their number. A running task then serves only its existing '
  'followers.';
