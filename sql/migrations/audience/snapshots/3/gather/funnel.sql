create or replace function audience.submit_funnel(rule anycompatible, as_of date default null) returns bigint
language plpgsql security definer as $$
declare
  parsed_rule constant jsonb := audience.parse_rule(rule);
  context constant audience.context := audience.new_context(as_of);
  root constant jsonb := audience.compile_rule(parsed_rule, context);
  stages jsonb[];
begin
  if not parsed_rule ? 'sequence' then
    perform audience.raise_rule_error('$', 'a funnel is made from a sequence', 'Give {"source": ..., "sequence": [...]}.');
  end if;
  stages := array(
    select audience.compile_rule(jsonb_set(parsed_rule - 'not_followed_by', '{sequence}',
      jsonb_path_query_array(parsed_rule, '$.sequence[0 to $last]', jsonb_build_object('last', step))), context)
    from generate_series(0, jsonb_array_length(parsed_rule->'sequence') - 1) step
    order by step);
  if parsed_rule ? 'not_followed_by' then
    stages := stages || root;
  end if;
  return tq.submit('gather', audience.build_gather_tasks(audience.compile_plan(root, context, stages)));
end $$;

comment on function audience.submit_funnel is
  'Submits the process of audience.funnel without waiting, and returns its id. Read the result with audience.sizes.';

create or replace function audience.sizes(process_id bigint) returns bigint[]
language plpgsql stable security definer as $$
begin
  return array(select jsonb_array_elements(tq.result(process_id, 'evaluate')->'sizes')::bigint);
end $$;

comment on function audience.sizes is 'Returns the client counts of a completed audience.submit_funnel, in step order.';

create or replace procedure audience.funnel(rule anycompatible, as_of date default null, inout clients bigint[] default null)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_funnel(rule, as_of);
  call tq.wait(process_id);
  clients := audience.sizes(process_id);
end $$;

comment on procedure audience.funnel is 'Counts the clients that remain after each step of a sequence rule.';
