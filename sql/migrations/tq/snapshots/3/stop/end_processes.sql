-- Ends processes and cancels their unfinished tasks. A task that another process
-- follows is spared, with all that it waits for, until its last follower goes.
create or replace function tq.end_processes(process_ids bigint[], final_status text, cause text) returns void
language plpgsql as $$
declare
  unfinished_ids bigint[];
  needed_ids bigint[];
  needless_ids bigint[];
begin
  update tq.process p
  set status = final_status, error = cause, date_finished = tq.now()
  where p.id = any (process_ids) and p.date_finished is null;
  delete from tq.counted_process c where c.process_id = any (process_ids);

  while process_ids <> '{}' loop
    unfinished_ids := array(select t.id from tq.task_record t where t.process_id = any (process_ids) and t.date_finished is null);
    needed_ids := tq.awaited(array(
      select f.leader_id from tq.follower f where f.leader_id = any (unfinished_ids) and f.task_id <> all (unfinished_ids)
    ));
    needless_ids := array(select unnest(unfinished_ids) except select unnest(needed_ids));

    -- Followers that go may be the last reason why another ended process has tasks left.
    process_ids := array(
      select distinct leader.process_id
      from tq.follower f
      cross join lateral (select t.process_id from tq.task_record t where t.id = f.leader_id offset 0) leader
      where f.task_id = any (needless_ids)
        and (select p.date_finished is not null from tq.process p where p.id = leader.process_id)
    );
    perform tq.stop_tasks(needless_ids, 'CANCELLED', null);
  end loop;
end $$;
