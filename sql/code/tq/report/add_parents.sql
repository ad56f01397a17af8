create or replace function tq.add_parents(task_id bigint, attempt int, tasks jsonb) returns boolean
language plpgsql security definer as $$
declare
  clock_time timestamptz;
  child record;
  added record;
  duplicate_name text;
begin
  perform tq.check_graphs(array[tasks]);
  if not tq.holds(task_id, attempt) then
    return false;
  end if;
  clock_time := tq.now();
  select t.process_id, t.parents, t.lent_priority into child from tq.task_record t where t.id = task_id;

  select p.name into duplicate_name from tq.task_record p where p.id = any (child.parents)
  intersect
  select task ->> 'name' from jsonb_array_elements(tasks) task;
  if found then
    raise invalid_parameter_value using
      message = format('the task already has a parent named "%s"', duplicate_name),
      hint = 'Inputs are keyed by name, so the names of a task''s parents must be unique.';
  end if;

  added := tq.insert_tasks(array[child.process_id], array[tasks], clock_time, child_id => task_id, inherited_priority => child.lent_priority);
  perform tq.suspend_task(task_id, clock_time);
  update tq.task_record t
  set parents = t.parents || added.task_ids, unfinished_parents = cardinality(added.task_ids)
  where t.id = task_id;
  perform tq.dispatch_ready_tasks(added.root_ids, clock_time);
  perform tq.wake_runners();
  return true;
end $$;

comment on function tq.add_parents is
  'Suspends a running task until the given new tasks complete, then runs it again with their results as inputs. This does not count '
  'as a failure. Returns false if the attempt is stale.';
