create or replace function tq.add_parents(task_id bigint, attempt int, tasks jsonb) returns boolean
language plpgsql security definer as $$
declare
  moment timestamptz;
  child record;
  added record;
  repeated text;
begin
  perform tq.check_graphs(array[tasks]);
  if not tq.holds(task_id, attempt) then
    return false;
  end if;
  moment := tq.now();
  select t.process_id, t.parents, t.lent_priority into child from tq.task_record t where t.id = task_id;

  select p.name into repeated from tq.task_record p where p.id = any (child.parents)
  intersect
  select task ->> 'name' from jsonb_array_elements(tasks) task;
  if found then
    raise invalid_parameter_value using
      message = format('the task already has a parent named "%s"', repeated),
      hint = 'Inputs go by name, so each parent needs its own.';
  end if;

  added := tq.insert_tasks(array[child.process_id], array[tasks], moment, child_id => task_id, lent => child.lent_priority);
  perform tq.suspend(task_id, moment);
  update tq.task_record t
  set parents = t.parents || added.task_ids, unfinished_parents = cardinality(added.task_ids)
  where t.id = task_id;
  perform tq.offer(added.root_ids, moment);
  perform tq.wake_runners();
  return true;
end $$;

comment on function tq.add_parents is
  'Has a running task wait for new tasks, then run again with their results. It is no failure. False if the attempt is stale.';
