-- The sources whose clients are everybody.
create or replace view audience.population as
select s.id, s.name
from audience.source s
where s.client_column is not null and (s.is_population or not exists (select from audience.source p where p.is_population));

comment on view audience.population is 'The sources whose clients are everybody: the marked ones, or all if none is marked.';

-- Everybody, as a node of a plan. No as_of rewinds it.
create or replace function audience.compile_everybody(context audience.context) returns jsonb
language plpgsql stable as $$
declare
  present audience.context := context;
begin
  present.as_of := null;
  return jsonb_build_object('any', array(
    select audience.compile_condition(jsonb_build_object('source', p.name), '$', present) from audience.population p order by p.id));
end $$;

-- Whether a node is sure to lie within everybody. A plan that is has no need to
-- read every source, nor to be computed again when an unrelated one changes.
create or replace function audience.is_within_everybody(node jsonb, population int[]) returns boolean
language plpgsql immutable as $$
begin
  return case
    when node ? 'all' then exists (
      select from jsonb_array_elements(node->'all') operand where audience.is_within_everybody(operand, population))
    when node ? 'any' then not exists (
      select from jsonb_array_elements(node->'any') operand where not audience.is_within_everybody(operand, population))
    when node ? 'draw' then true
    when node ? 'sequence' then (node #> '{sequence,rows,source,id}')::int = any (population)
    when node ? 'condition' then not node @> '{"condition": {"holds_without_rows": true}}' and not exists (
      select from jsonb_array_elements(node #> '{condition,terms}') term where (term #> '{rows,source,id}')::int <> all (population))
    else false
  end;
end $$;
