-- Returns whether span is from shortest to 100 years. Months and days are also checked separately: with opposite signs they can
-- cancel out and still overflow a timestamp, which would make every claim fail.
create or replace function tq.is_duration(span interval, shortest interval) returns boolean
language sql immutable
return span between shortest and '100 years'
  and date_trunc('month', span) between '-100 years' and '100 years'
  and date_trunc('day', span) between '-100 years' and '100 years';

-- Raises an error if a task in graphs is malformed. tq.insert_tasks validates the edges.
create or replace function tq.check_graphs(graphs jsonb[]) returns void
language plpgsql as $$
declare
  keys constant text[] := array['name', 'type', 'params', 'after', 'queue', 'share', 'attempts', 'time_limit'];
  graph jsonb;
  invalid record;
begin
  foreach graph in array graphs loop
    if jsonb_typeof(graph) is distinct from 'array' or graph = '[]' then
      raise invalid_parameter_value using
        message = 'tasks must be a JSON array of at least one task',
        hint = 'For example: [{"name": "a", "type": "send_mail"}].';
    end if;
  end loop;

  select * into invalid
  from (
    select
      coalesce('"' || (task ->> 'name') || '"', task_number::text) as task,
      case
        when jsonb_typeof(task) <> 'object' then 'must be a JSON object'
        when task - keys <> '{}' then format('has the unknown key "%s"', (select min(k) from jsonb_object_keys(task - keys) k))
        when jsonb_typeof(task -> 'name') is distinct from 'string' or task ->> 'name' = '' then 'needs a "name" that is text'
        when jsonb_typeof(task -> 'type') is distinct from 'string' or octet_length(task ->> 'type') not between 1 and 200
          then 'needs a "type" that is text of up to 200 bytes'
        when count(*) over (partition by graph_number, task ->> 'name' collate "C") > 1 then 'has the same name as another'
        when jsonb_typeof(task -> 'after') not in ('array', 'null') or task @? 'strict $.after[*] ? (@.type() != "string")'
          then 'needs an "after" that is an array of names'
        when task ->> 'queue' <> all (array(select q.name from tq.queue q))
          then format('names the queue "%s", which tq.set_queue has not created', task ->> 'queue')
        when task ->> 'attempts' !~ '^[1-9][0-9]{0,8}$' then 'needs "attempts" to be a whole number above zero'
        when jsonb_typeof(task -> 'share') not in ('string', 'null')
          or not tq.is_duration((task ->> 'share')::interval, '0')
          then 'needs "share" to be an interval such as "24 hours", of up to 100 years'
        when jsonb_typeof(task -> 'time_limit') not in ('string', 'null')
          or not tq.is_duration((task ->> 'time_limit')::interval, '1 ms')
          then 'needs "time_limit" to be an interval such as "5 minutes", of up to 100 years'
      end as problem
    from unnest(graphs) with ordinality g (tasks, graph_number)
    cross join jsonb_array_elements(g.tasks) with ordinality t (task, task_number)
  ) checked
  where problem is not null
  limit 1;
  if found then
    raise invalid_parameter_value using
      message = format('task %s %s', invalid.task, invalid.problem),
      hint = format('A task has the keys %s. Only the first two are required.', array_to_string(keys, ', '));
  end if;
end $$;
