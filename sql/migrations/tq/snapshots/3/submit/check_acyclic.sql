-- Raises an error if the new tasks task_ids, in ascending order, contain a cycle. It sorts them topologically with Kahn's
-- algorithm, which never visits a task on a cycle.
create or replace function tq.check_acyclic(task_ids bigint[]) returns void
language plpgsql as $$
declare
  in_degrees int[] := array(select t.unfinished_parents from tq.task_record t where t.id = any (task_ids) order by t.id);
  sorted_ids bigint[] := array(select t.id from tq.task_record t where t.id = any (task_ids) and t.unfinished_parents = 0);
  visited_count int := 0;
  child_id bigint;
  child_index int;
begin
  while visited_count < cardinality(sorted_ids) loop
    visited_count := visited_count + 1;
    for child_id in select unnest(t.children) from tq.task_record t where t.id = sorted_ids[visited_count] loop
      child_index := width_bucket(child_id, task_ids); -- a binary search; 0 for a child that is not new
      continue when child_index = 0;
      in_degrees[child_index] := in_degrees[child_index] - 1;
      if in_degrees[child_index] = 0 then
        sorted_ids := array_append(sorted_ids, child_id);
      end if;
    end loop;
  end loop;

  if visited_count < cardinality(task_ids) then
    raise invalid_parameter_value using
      message = format('the tasks form a cycle, so "%s" could never run', (
        select t.name from tq.task_record t
        where t.id = (select min(u.id) from unnest(task_ids, in_degrees) u (id, parents) where u.parents > 0)
      )),
      hint = 'Follow its "after" to find the cycle.';
  end if;
end $$;
