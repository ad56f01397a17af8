create or replace view audience.population as
select s.id, s.name
from audience.source s
where s.client_column is not null and (s.is_population or not exists (select from audience.source p where p.is_population));

comment on view audience.population is
  'The sources whose clients make up the population ("everybody" in a rule): those set with audience.set_population, or all sources '
  'with a client column if none is set.';

-- Returns the plan node of the population. as_of does not apply to it.
create or replace function audience.compile_population(context audience.context) returns jsonb
language plpgsql stable as $$
declare
  current_context audience.context := context;
begin
  current_context.as_of := null;
  return jsonb_build_object('any', array(
    select audience.compile_condition(jsonb_build_object('source', p.name), '$', current_context) from audience.population p order by p.id));
end $$;

-- Returns whether node is provably a subset of the population. Its plan then need not read every population source, and is not
-- invalidated when an unrelated one changes.
create or replace function audience.is_within_population(node jsonb, population int[]) returns boolean
language plpgsql immutable as $$
begin
  -- One statement per node kind, since Postgres initializes every subquery of a statement that it runs.
  if node ? 'all' then
    return exists (select from jsonb_array_elements(node->'all') operand where audience.is_within_population(operand, population));
  elsif node ? 'any' then
    return not exists (select from jsonb_array_elements(node->'any') operand where not audience.is_within_population(operand, population));
  elsif node ? 'condition' then
    return not node @> '{"condition": {"holds_without_rows": true}}'
      and to_jsonb(population) @> jsonb_path_query_array(node, '$.condition.terms[*].rows.source.id');
  end if;
  return node ? 'draw' or node ? 'sequence' and (node #> '{sequence,rows,source,id}')::int = any (population);
end $$;
