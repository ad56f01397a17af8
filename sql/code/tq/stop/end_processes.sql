-- Ends processes with final_status and cancels their unfinished tasks. A task that another process follows keeps running, with
-- its dependencies, until it has no followers.
create or replace function tq.end_processes(process_ids bigint[], final_status text, cause text) returns void
language plpgsql as $$
declare
  unfinished_ids bigint[];
  retained_ids bigint[];
  cancelled_ids bigint[];
begin
  update tq.process p
  set status = final_status, error = cause, date_finished = tq.now()
  where p.id = any (process_ids) and p.date_finished is null;
  delete from tq.counted_process c where c.process_id = any (process_ids);

  while process_ids <> '{}' loop
    unfinished_ids := array(select t.id from tq.task_record t where t.process_id = any (process_ids) and t.date_finished is null);
    retained_ids := tq.list_unfinished_dependencies(array(
      select f.leader_id from tq.follower f where f.leader_id = any (unfinished_ids) and f.task_id <> all (unfinished_ids)
    ));
    cancelled_ids := array(select unnest(unfinished_ids) except select unnest(retained_ids));

    -- Cancelling these followers may leave tasks of another ended process without any, so that process is handled next.
    process_ids := array(
      select distinct leader.process_id
      from tq.follower f
      cross join lateral (select t.process_id from tq.task_record t where t.id = f.leader_id offset 0) leader
      where f.task_id = any (cancelled_ids)
        and (select p.date_finished is not null from tq.process p where p.id = leader.process_id)
    );
    perform tq.stop_tasks(cancelled_ids, 'CANCELLED', null);
  end loop;
end $$;
