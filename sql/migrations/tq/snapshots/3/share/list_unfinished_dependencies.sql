-- Returns the unfinished tasks among task_ids and their transitive dependencies, following both parents and leaders.
create or replace function tq.list_unfinished_dependencies(task_ids bigint[]) returns bigint[]
language plpgsql as $$
begin
  return array(
    with recursive dependency (id, upstream) as (
      select t.id, t.parents || t.leader_id from tq.task_record t where t.id = any (task_ids) and t.date_finished is null
      union
      select task.*
      from dependency
      cross join lateral (
        select t.id, t.parents || t.leader_id
        from tq.task_record t
        where t.id = any (dependency.upstream) and t.date_finished is null
        offset 0
      ) task
    )
    select id from dependency
  );
end $$;
