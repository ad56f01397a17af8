create or replace function tq.result(process_id bigint, task_name text) returns jsonb
language plpgsql stable security definer as $$
declare
  task_result jsonb;
begin
  -- A parent from tq.add_parents may have the same name as a submitted task, which takes precedence.
  select (array_agg(t.result order by t.id))[1] into task_result
  from tq.task_record t
  where t.process_id = result.process_id and t.name = task_name
  having count(*) > 0;
  if not found then
    raise no_data_found using
      message = format('process %s has no task "%s"', process_id, task_name),
      hint = 'Its tasks are listed in tq.task.';
  elsif not tq.can_read_payload(process_id) then
    raise insufficient_privilege using
      message = format('process %s was submitted by another role', process_id),
      hint = 'A reader sees only the results of its own processes. A submitter sees all.';
  end if;
  return task_result;
end $$;

comment on function tq.result is 'Returns the result of the task named task_name in a process, or null if the task has not completed.';
