-- Returns context with its depth incremented. Raises an error beyond max_depth.
create or replace function audience.increment_depth(context audience.context, path text) returns audience.context
language plpgsql stable as $$
declare
  max_depth constant int := 64;
  deeper audience.context := context;
begin
  deeper.depth := context.depth + 1;
  if deeper.depth > max_depth then
    perform audience.raise_rule_error(path, format('the rule is nested more than %s deep', max_depth), 'List the operands in a single all or any.');
  end if;
  return deeper;
end $$;

-- Compiles one set of a rule to a plan node. `sets` counts the sets compiled so far, including those of referenced audiences, so
-- that nested references cannot expand past max_sets.
create or replace function audience.compile_set(rule jsonb, path text, context audience.context, inout sets int, out node jsonb)
language plpgsql stable as $$
declare
  max_sets constant int := 2000;
  bytes_per_set constant int := 16 * 1024;
  kinds constant text[] := '{all,any,not,everybody,audience,source,list,split,sample}'::text[];
  kind text;
begin
  sets := sets + 1;
  if rule ? 'source' then
    sets := sets + pg_column_size(rule #> '{}') / bytes_per_set; -- #> returns the value decompressed.
  end if;
  if sets > max_sets then
    perform audience.raise_rule_error(path, format('the rule has more than %s sets', max_sets),
      'Use one "in" for many values of a column. A condition counts as one more set for each 16 KiB, about 1,000 values.');
  end if;
  perform audience.expect_type(rule, path, 'object', 'A set is an object such as {"all": [...]} or {"source": ...}.');
  kind := (select k from unnest(kinds) k where rule ? k limit 1);
  if kind is null then
    perform audience.expect_keys(rule - '{where,near,during,having,each,at_least,sequence,within}'::text[], path, kinds);
    perform audience.raise_rule_error(path, 'this is not a set', format('It needs one of the keys %s.', array_to_string(kinds, ', ')));
  elsif context.count_only and kind in ('source', 'list') then
    node := '{}';
    return;
  end if;

  case kind
  when 'all', 'any' then
    perform audience.expect_keys(rule, path, array[kind]);
    select g.sets, g.node into sets, node
    from audience.compile_group(kind, rule->kind, path || '.' || kind, audience.increment_depth(context, path), sets) g;
  when 'not' then
    perform audience.expect_keys(rule, path, '{not}');
    select s.sets, coalesce(case when not context.explain then s.node->'not' end, jsonb_build_object('not', s.node)) into sets, node
    from audience.compile_set(rule->'not', path || '.not', audience.increment_depth(context, path), sets) s;
  when 'everybody' then
    if rule <> '{"everybody": true}' then
      perform audience.raise_rule_error(path, 'everybody takes true, and no other key', 'Write {"everybody": true}.');
    end if;
    node := '{"not": {}}';
  when 'audience' then
    select a.sets, a.node into sets, node from audience.compile_audience(rule, path, context, sets) a;
  when 'list' then
    perform audience.expect_keys(rule, path, '{list}');
    node := audience.compile_list(rule->'list', path || '.list');
  when 'split', 'sample' then
    select d.sets, d.node into sets, node from audience.compile_sample(rule, path, context, sets) d;
  when 'source' then
    node := case when rule ? 'sequence' then audience.compile_sequence(rule, path, context)
      else audience.compile_condition(rule, path, context) end;
  end case;

  if context.explain then
    node := node || jsonb_build_object('path', path);
  end if;
end $$;
