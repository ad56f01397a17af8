-- Ends unfinished tasks in any state with final_status, and deletes their rows from the working tables.
create or replace function tq.stop_tasks(task_ids bigint[], final_status text, cause text) returns void
language plpgsql as $$
declare
  clock_time timestamptz := tq.now();
  running_ids bigint[] := array(select t.id from tq.task t where t.id = any (task_ids) and t.status = 'IN_PROGRESS');
begin
  perform tq.dequeue(task_ids, clock_time);
  delete from tq.timer t where t.task_id = any (task_ids);
  delete from tq.follower f where f.task_id = any (task_ids);
  delete from tq.share s
  where s.key = any (array(select t.share_key from tq.task_record t where t.id = any (task_ids))) and s.task_id = any (task_ids);
  if running_ids <> '{}' then
    perform tq.end_attempts(running_ids);
    notify tq, 'stop';
  end if;
  update tq.task_record t
  set status = final_status, error = coalesce(cause, t.error), date_finished = clock_time
  where t.id = any (task_ids);
end $$;
