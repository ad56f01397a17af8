-- Compiles an `all` or `any`. Nested groups of the same kind are flattened and operands are sorted, so that equivalent rules have
-- the same cache key.
create or replace function audience.compile_group(
  kind text, operands jsonb, path text, context audience.context, inout sets int, out node jsonb
)
language plpgsql stable as $$
declare
  nodes jsonb[] := '{}'::jsonb[];
begin
  perform audience.expect_type(operands, path, 'array', 'List the sets.');
  if operands = '[]' then
    perform audience.raise_rule_error(path, format('an empty %s', kind), 'Give it at least one set. Everybody is {"everybody": true}.');
  end if;
  for i in 0 .. jsonb_array_length(operands) - 1 loop
    select s.sets, s.node into sets, node from audience.compile_set(operands->i, format('%s[%s]', path, i), context, sets) s;
    if node ? kind and not context.explain then
      nodes := nodes || array(select jsonb_array_elements(node->kind));
    else
      nodes := nodes || node;
    end if;
  end loop;

  if not context.explain then
    nodes := array(select distinct unnest(nodes) order by 1);
  end if;
  node := case when cardinality(nodes) = 1 and not context.explain then nodes[1] else jsonb_build_object(kind, nodes) end;
end $$;
