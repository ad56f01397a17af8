-- Compiles the aggregate that a `having` applies to rows. Returns the plan term and the kind of value that it can be compared
-- with. `sample` is one such value, or null.
create or replace function audience.compile_term(rows jsonb, spec jsonb, path text, sample jsonb) returns audience.operand
language plpgsql stable as $$
declare
  aggregates text[] := array(select k from unnest('{count,sum,avg,min,max,distinct}'::text[]) k where spec ? k);
  aggregate text := aggregates[1];
  term audience.operand;
  operand audience.operand;
begin
  if cardinality(aggregates) <> 1 then
    perform audience.raise_rule_error(path, 'exactly one aggregate is needed', 'Give "count": "*", or sum, avg, min, max or distinct of a column.');
  end if;
  term.plan := jsonb_build_object('rows', rows, 'aggregate', aggregate);
  term.kind := 'decimal';
  if aggregate = 'count' then
    if spec->'count' <> '"*"' then
      perform audience.raise_rule_error(path || '.count', 'count takes "*"', 'To count a column''s values, test it with is_set in where, or use distinct.');
    end if;
    return term;
  end if;

  perform audience.expect_type(spec->aggregate, path || '.' || aggregate, 'string', 'Name a column.');
  operand := audience.find_column(rows->'source', spec->>aggregate, path || '.' || aggregate, case
    when aggregate = 'distinct' then null
    when jsonb_typeof(sample) = 'string' then sample
    -- With a null sample, a time column is not truncated to days. With a numeric sample, a key is read as a number.
    when exists (select from audience.source_column c
      where c.source_id = (rows->'source'->'id')::int and c.name = spec->>aggregate) then null
    else '0' end);
  if aggregate in ('min', 'max') and operand.kind in ('date', 'time') then
    term.kind := operand.kind;
  elsif aggregate <> 'distinct' and operand.kind not in ('integer', 'decimal', 'float', 'boolean') then
    perform audience.raise_rule_error(path || '.' || aggregate,
      format('column "%s", of type %s, has no %s', spec->>aggregate, operand.plan->>'type', aggregate), 'Name a column of numbers.');
  end if;
  term.plan := term.plan || jsonb_build_object('column', operand.plan);
  return term;
end $$;
