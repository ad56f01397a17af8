create or replace function audience.submit_overlap(rules anycompatible, as_of date default null) returns bigint
language plpgsql security definer as $$
declare
  max_rules constant int := 12;
  parsed_rules constant jsonb := audience.parse_rule(rules);
  context constant audience.context := audience.new_context(as_of);
  nodes jsonb[] := '{}'::jsonb[];
begin
  perform audience.expect_type(parsed_rules, '$', 'array', 'List the rules, such as [{"audience": "a"}, {"audience": "b"}].');
  if jsonb_array_length(parsed_rules) not between 2 and max_rules then
    perform audience.raise_rule_error('$', format('an overlap takes 2 to %s rules', max_rules), 'Combine some rules with any, or split them over two calls.');
  end if;
  for i in 0 .. jsonb_array_length(parsed_rules) - 1 loop
    nodes := nodes || audience.compile_rule(parsed_rules->i, context);
  end loop;
  return tq.submit('gather', audience.build_gather_tasks(audience.compile_plan('{}', context, nodes) || '{"pairs": true}'));
end $$;

comment on function audience.submit_overlap is
  'Submits the process of audience.overlap without waiting, and returns its id. Read the result with audience.overlap_matrix.';

create or replace function audience.overlap_matrix(process_id bigint) returns bigint[]
language plpgsql stable security definer as $$
declare
  -- The lower triangle, row by row.
  sizes constant bigint[] := audience.sizes(process_id);
  rule_count constant int := floor(sqrt(2 * cardinality(sizes)));
begin
  return array(
    select array(select sizes[greatest(a, b) * (greatest(a, b) - 1) / 2 + least(a, b)] from generate_series(1, rule_count) b order by b)
    from generate_series(1, rule_count) a order by a);
end $$;

comment on function audience.overlap_matrix is 'Returns the matrix of intersection sizes from a completed audience.submit_overlap.';

create or replace procedure audience.overlap(rules anycompatible, as_of date default null, inout clients bigint[] default null)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_overlap(rules, as_of);
  call tq.wait(process_id);
  clients := audience.overlap_matrix(process_id);
end $$;

comment on procedure audience.overlap is
  'Computes the pairwise intersections of a JSON array of 2 to 12 rules. clients[i][j] is the number of clients that match both rule '
  'i and rule j.';
