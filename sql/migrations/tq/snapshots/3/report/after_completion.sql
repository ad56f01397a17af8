-- Propagates the completions of one UPDATE statement to the tasks' processes, children and followers.
create or replace function tq.after_completion() returns trigger
language plpgsql as $$
declare
  clock_time timestamptz;
  parent_ids bigint[];
  leader_ids bigint[];
  leaf_process_ids bigint[];
  ready_ids bigint[];
  is_any_shared boolean;
begin
  select
    max(t.date_finished),
    array_agg(t.id) filter (where t.children is not null),
    array_agg(t.id) filter (where t.share_key is not null and t.leader_id is null),
    array_agg(t.process_id) filter (where t.children is null)
  into clock_time, parent_ids, leader_ids, leaf_process_ids
  from new_task t
  where t.status = 'COMPLETED' and t.id not in (select o.id from old_task o where o.status = 'COMPLETED');

  -- Every task is a leaf or an ancestor of one, so a process is complete when all its leaves are.
  if leaf_process_ids is not null then
    with updated as (
      update tq.process p
      set unfinished_leaves = p.unfinished_leaves - completed.leaves,
        status = case p.unfinished_leaves when completed.leaves then 'COMPLETED' else p.status end,
        date_finished = case p.unfinished_leaves when completed.leaves then clock_time end
      from (select id, count(*) as leaves from unnest(leaf_process_ids) id group by id) completed
      where p.id = any (leaf_process_ids) and p.id = completed.id and p.date_finished is null
      returning p.id, p.status
    )
    delete from tq.counted_process c where c.process_id = any (array(select id from updated where status = 'COMPLETED'));
  end if;

  if parent_ids is not null then
    with completed as (
      select child.id, count(*) as parents
      from (select unnest(t.children) as id from new_task t where t.id in (select unnest(parent_ids))) child
      group by child.id
    ),
    updated as (
      update tq.task_record t
      set unfinished_parents = t.unfinished_parents - completed.parents,
        status = case t.unfinished_parents when completed.parents then 'READY' else 'NEW' end,
        date_ready = case t.unfinished_parents when completed.parents then clock_time end
      from completed
      where t.id = any (array(select id from completed)) and t.id = completed.id and t.status = 'NEW'
      returning t.id, t.status, t.share
    )
    select array_agg(id), count(share) > 0 into ready_ids, is_any_shared from updated where status = 'READY';
  end if;

  if leader_ids is not null then
    perform tq.share_results(leader_ids, clock_time);
  end if;
  if is_any_shared then
    perform tq.dispatch_ready_tasks(ready_ids, clock_time);
  elsif ready_ids is not null then
    perform tq.enqueue(ready_ids, clock_time);
  end if;
  return null;
end $$;

create or replace trigger after_completion
after update on tq.task_record
referencing old table as old_task new table as new_task
for each statement execute function tq.after_completion();
