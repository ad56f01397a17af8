-- Creates one process per graph and returns their ids. It only inserts rows and takes no engine lock, so the caller's open
-- transaction blocks no runner. Concurrency limits and sharing are applied at claim time.
create or replace function tq.create_processes(
  process_type text, graphs jsonb[], base_priority int, due timestamptz, not_before timestamptz, key text
) returns bigint[]
language plpgsql security definer as $$
declare
  clock_time timestamptz := tq.now();
  is_delayed boolean := coalesce(not_before > clock_time, false);
  process_ids bigint[];
  root_ids bigint[];
  limits tq.process_limit;
begin
  if (octet_length(process_type) between 1 and 200 and base_priority is not null and graphs is not null) is not true then
    raise invalid_parameter_value using
      message = 'a process needs a type of up to 200 bytes, tasks and a priority',
      hint = $h$For example: tq.submit('mail', '[{"name": "a", "type": "send_mail"}]').$h$;
  end if;
  if not isfinite(due) or not isfinite(not_before) then
    raise invalid_parameter_value using message = 'deadline and start_at must be finite', hint = 'Pass null to omit either.';
  end if;
  perform tq.check_graphs(graphs);

  with created as (
    insert into tq.process (type, priority, effective_priority, unfinished_leaves, date_created, start_at, deadline, idempotency_key)
    select
      process_type, base_priority, tq.compute_effective_priority(base_priority, '0', due - clock_time, '1 second', 0),
      jsonb_array_length(tasks) - (
        select count(distinct parent) from jsonb_path_query(tasks, 'lax $[*].after[*] ? (@ != null)') parent
      ),
      clock_time, not_before, due, key
    from unnest(graphs) tasks
    on conflict (type, idempotency_key) where idempotency_key is not null do nothing
    returning id
  )
  select coalesce(array_agg(id), '{}') into process_ids from created;
  if process_ids = '{}' then
    return array(select p.id from tq.process p where p.type = process_type and p.idempotency_key = key);
  end if;

  select * into limits from tq.process_limit l where l.type = process_type;
  if found then
    insert into tq.counted_process (process_id, type, is_running) select unnest(process_ids), process_type, false;
    if limits.max_backlog is not null then
      if (select count(*) from tq.counted_process c where c.type = process_type) > limits.max_backlog then
        raise configuration_limit_exceeded using
          message = format('the backlog of "%s" is full: at most %s processes may be unfinished', process_type, limits.max_backlog),
          hint = 'Submit it later, or raise the bound with tq.set_backlog_limit.';
      end if;
    end if;
  end if;

  root_ids := (tq.insert_tasks(process_ids, graphs, clock_time, is_delayed)).root_ids;
  if is_delayed then
    insert into tq.timer (task_id, date_due) select unnest(root_ids), not_before;
  else
    perform tq.enqueue(root_ids, clock_time);
    notify tq;
  end if;
  return process_ids;
end $$;

comment on function tq.create_processes is 'Internal. Implements tq.submit for a worker or the schema owner.';

create or replace function tq.create_submitter_processes(
  process_type text, graphs jsonb[], base_priority int, due timestamptz, not_before timestamptz, key text
) returns bigint[]
language plpgsql security definer as $$
declare
  closed_task_type text;
begin
  select c.type into closed_task_type from tq.closed_type c
  intersect
  select jsonb_path_query(tasks, 'lax $[*].type') #>> '{}' from unnest(graphs) tasks;
  if found then
    raise insufficient_privilege using
      message = format('tasks of type "%s" are closed to submitters', closed_task_type),
      hint = 'Call the function that builds them instead.';
  end if;
  -- A number such as 1e100000 is small in jsonb but large as text, and must not make a claim fail.
  if exists (select from unnest(graphs) tasks where octet_length(tasks::text) > 256 * 1024 * 1024) then
    raise program_limit_exceeded using
      message = 'the tasks of a process may take up to 256 MiB as text', hint = 'Keep large data in a table, and name it in params.';
  end if;
  return tq.create_processes(process_type, graphs, base_priority, due, not_before, key);
end $$;

comment on function tq.create_submitter_processes is 'Internal. Implements tq.submit for a submitter, and rejects closed task types.';
