-- Ends a task with final_status and no retry. Its followers get the same status, its descendants are cancelled, and all their
-- processes end.
create or replace function tq.fail_permanently(failed_id bigint, final_status text, cause text) returns void
language plpgsql as $$
declare
  failed_ids bigint[];
  cancelled_ids bigint[];
  process_ids bigint[];
begin
  with recursive dependent (id, process_id, children, has_failed) as (
    select t.id, t.process_id, t.children, true from tq.task_record t where t.id = failed_id and t.date_finished is null
    union
    select task.*
    from dependent
    cross join lateral (
      select t.id, t.process_id, t.children, t.leader_id is not null
      from tq.task_record t
      where t.id = any (dependent.children || array(select f.task_id from tq.follower f where f.leader_id = dependent.id))
        and t.date_finished is null
      offset 0
    ) task
  )
  select array_agg(id) filter (where has_failed), array_agg(id) filter (where not has_failed), array_agg(distinct process_id)
  into failed_ids, cancelled_ids, process_ids
  from dependent;

  perform tq.stop_tasks(failed_ids, final_status, cause);
  perform tq.stop_tasks(cancelled_ids, 'CANCELLED', null);
  perform tq.end_processes(process_ids, final_status, cause);
end $$;
