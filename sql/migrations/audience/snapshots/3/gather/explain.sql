create or replace function audience.submit_explain(rule anycompatible, as_of date default null, run boolean default false) returns bigint
language plpgsql security definer as $$
declare
  context constant audience.context := audience.new_context(as_of, explain => true);
  plan constant jsonb := audience.compile_plan(audience.compile_rule(audience.parse_rule(rule), context), context)
    || jsonb_build_object('explain', true, 'dry_run', not run);
begin
  -- An explanation reports the current index state and timings, so its result is never shared.
  return tq.submit('explain', audience.build_gather_tasks(plan) #- '{1,share}');
end $$;

comment on function audience.submit_explain is
  'Submits the process of audience.explain without waiting, and returns its id. Read the result with audience.explanation.';

create or replace function audience.explanation(process_id bigint)
returns table (path text, operator text, reason text, size bigint, ms numeric, remaining bigint, removed bigint)
language plpgsql stable security definer as $$
begin
  return query
  select s.path, s.operator, s.reason, s.size, round(s.ms, 1), s.remaining, s.removed
  from jsonb_to_recordset(tq.result(process_id, 'evaluate')->'steps')
    s (path text, operator text, reason text, size bigint, ms numeric, remaining bigint, removed bigint);
end $$;

comment on function audience.explanation is 'Returns the result of a completed audience.submit_explain, one row per set in the rule.';

create or replace function audience.format_explanation(process_id bigint) returns text
language plpgsql stable security definer as $$
declare
  steps text;
  tasks text;
begin
  select string_agg(rtrim(concat(
    rpad(e.path, e.width + 2), rpad(e.operator, 17),
    lpad(to_char(e.size, 'FM9,999,999,990'), 13) || case e.size when 1 then ' client ' else ' clients' end, lpad(e.ms::text, 9) || ' ms',
    '   removes ' || to_char(e.removed, 'FM9,999,999,990') || ', leaves ' || to_char(e.remaining, 'FM9,999,999,990'),
    '   (' || e.reason || ')')), e'\n' order by e.ordinality)
  into steps
  from (select x.*, max(length(x.path)) over () as width from audience.explanation(process_id) with ordinality x) e;

  select string_agg(format('%s %s in %s', g.tasks, g.type, y.queue), ', ' order by g.type)
  into tasks
  from (
    select w.key as type, w.value as tasks from jsonb_each_text(tq.result(process_id, 'evaluate')->'lacks') w
    union all
    select t.type, count(*)::text from tq.task t
    where t.process_id = format_explanation.process_id and t.name not in ('snapshot', 'evaluate')
    group by t.type
  ) g
  join audience.task_type y using (type);
  return format(e'%s\n\nGraph: snapshot -> %sevaluate', steps, '(' || tasks || ') -> ');
end $$;

comment on function audience.format_explanation is
  'Formats the result of a completed audience.submit_explain as the text that audience.explain returns.';

create or replace procedure audience.explain(
  rule anycompatible, as_of date default null, run boolean default false, inout plan text default null
)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_explain(rule, as_of, run);
  call tq.wait(process_id);
  plan := audience.format_explanation(process_id);
end $$;

comment on procedure audience.explain is
  'Describes how each set in a rule would be computed, and why. If run is true, it evaluates the rule and adds sizes, timings and the '
  'clients removed by each step.';
