create or replace function audience.submit_lookup(client_id text, rule anycompatible, as_of date default null) returns bigint
language plpgsql security definer as $$
declare
  parsed_rule constant jsonb := audience.parse_rule(rule);
  context constant audience.context := audience.new_context(as_of, explain => true);
  root constant jsonb := audience.compile_rule(parsed_rule, context);
  named_audience constant audience.audience := (select a from audience.audience a where parsed_rule = jsonb_build_object('audience', a.name));
begin
  if coalesce(client_id, '') = '' then
    perform audience.raise_rule_error('client_id', 'this is missing', 'Give the id as the sources have it.');
  end if;
  return audience.submit_analysis('look_up', audience.compile_plan(root, context) || jsonb_build_object(
    'explain', true, 'client', client_id,
    'published', (select v.members_set from audience.current_version v where v.audience_id = named_audience.id),
    -- The rule that the paths in the result refer to.
    'rule', case when named_audience.id is null then parsed_rule else jsonb_build_object('audience', named_audience.rule) end));
end $$;

comment on function audience.submit_lookup is
  'Submits the process of audience.lookup without waiting, and returns its id. Read the result with audience.findings.';

create or replace function audience.findings(process_id bigint) returns table (path text, holds boolean, condition jsonb)
language plpgsql stable security definer as $$
declare
  rule constant jsonb := (select t.params->'rule' from tq.task t where t.process_id = findings.process_id and t.name = 'look_up');
begin
  return query
  select f.path, f.holds, nullif(case when jsonb_typeof(s.found->'audience') = 'object' then s.found->'audience' else s.found end
    - '{all,any,not,of}'::text[], '{}')
  from jsonb_to_recordset(tq.result(process_id, 'look_up')) f (path text, holds boolean)
  cross join lateral (
    select case when f.path like '$%' then
      jsonb_path_query_first(rule, (f.path || ' ? (@.type() == "object")')::jsonpath, silent => true) end as found) s;
end $$;

comment on function audience.findings is
  'Returns the result of a completed audience.submit_lookup: a row for overall membership, then one per set in the rule.';

create or replace procedure audience.lookup(
  client_id text, rule anycompatible, as_of date default null, inout is_member boolean default null, inout conditions json default null
)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_lookup(client_id, rule, as_of);
  call tq.wait(process_id);
  select pg_catalog.bool_or(f.holds) filter (where f.path operator(pg_catalog.=) 'result'), pg_catalog.json_agg(f)
  into is_member, conditions
  from audience.findings(process_id) f;
end $$;

comment on procedure audience.lookup is
  'Returns whether one client matches a rule, and which of the rule''s conditions the client matches.';
