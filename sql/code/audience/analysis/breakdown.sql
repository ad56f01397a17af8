create or replace function audience.submit_breakdown(rule anycompatible, source text, column_name text, as_of date default null) returns bigint
language plpgsql security definer as $$
declare
  context constant audience.context := audience.new_context(as_of);
  rows constant jsonb := audience.compile_rows(audience.compile_source(to_jsonb(source), 'source'), '{}', 'source', context);
  by_column constant audience.operand := audience.find_column(rows->'source', column_name, 'column');
begin
  if by_column.kind not in ('text', 'integer', 'boolean', 'date') then
    perform audience.raise_rule_error('column', format('cannot group by column "%s": its type is %s', column_name, by_column.plan->>'type'),
      'Define a column that maps its values to ranges with audience.define_column.');
  end if;
  return audience.submit_analysis('break_down', audience.compile_plan(audience.compile_rule(audience.parse_rule(rule), context), context)
    || jsonb_build_object('by', jsonb_build_object('rows', rows, 'column', by_column.plan)));
end $$;

comment on function audience.submit_breakdown is
  'Submits the process of audience.breakdown without waiting, and returns its id. Read the result with audience.groups.';

create or replace function audience.groups(process_id bigint) returns table (value text, clients bigint, percent numeric)
language plpgsql stable security definer as $$
declare
  result constant jsonb := tq.result(process_id, 'break_down');
begin
  return query
  select g.value, g.clients, round(100.0 * g.clients / (result->'size')::bigint, 1)
  from jsonb_to_recordset(result->'groups') g (value text, clients bigint)
  order by g.clients desc, g.value;
end $$;

comment on function audience.groups is
  'Returns the result of a completed audience.submit_breakdown, one row per value. A null value counts the clients that have none.';

create or replace procedure audience.breakdown(
  rule anycompatible, source text, column_name text, as_of date default null, inout groups json default null
)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_breakdown(rule, source, column_name, as_of);
  call tq.wait(process_id);
  groups := (select coalesce(pg_catalog.json_agg(g), '[]') from audience.groups(process_id) g);
end $$;

comment on procedure audience.breakdown is 'Counts the clients that match a rule, grouped by the values of a source''s column.';
