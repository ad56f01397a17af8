-- The aggregate that a `having` names, over some rows. `threshold` describes the
-- values that the aggregate can be compared with, and `sample` is one of them.
create or replace function audience.compile_term(
  rows jsonb, spec jsonb, path text, sample jsonb, out term jsonb, out threshold audience.operand
)
language plpgsql stable as $$
declare
  named text[] := array(select k from unnest('{count,sum,avg,min,max,distinct}'::text[]) k where spec ? k);
  aggregate text := named[1];
  operand audience.operand;
begin
  if cardinality(named) <> 1 then
    perform audience.refuse(path, 'exactly one aggregate is needed', 'Give "count": "*", or sum, avg, min, max or distinct of a column.');
  end if;
  term := jsonb_build_object('rows', rows, 'aggregate', aggregate);
  threshold := row(null::jsonb, 'decimal'::text, 0, null::numeric, null::numeric);
  if aggregate = 'count' then
    if spec->'count' <> '"*"' then
      perform audience.refuse(path || '.count', 'count takes "*"', 'To count a column''s values, test it with is_set in where, or use distinct.');
    end if;
    return;
  end if;

  perform audience.expect(spec->aggregate, path || '.' || aggregate, 'string', 'Name a column.');
  operand := audience.find_column(rows->'source', spec->>aggregate, path || '.' || aggregate, case
    when aggregate = 'distinct' then null
    when jsonb_typeof(sample) = 'string' then sample
    -- A number makes a key numeric, and a time of day keeps a time whole.
    when exists (select from audience.source_column c
      where c.source_id = (rows->'source'->'id')::int and c.name = spec->>aggregate) then null
    else '0' end);
  if aggregate in ('min', 'max') and operand.kind in ('date', 'time') then
    threshold := operand;
  elsif aggregate <> 'distinct' and operand.kind not in ('integer', 'decimal', 'float', 'boolean') then
    perform audience.refuse(path || '.' || aggregate,
      format('column "%s", of type %s, has no %s', spec->>aggregate, operand.plan->>'type', aggregate), 'Name a column of numbers.');
  end if;
  term := term || jsonb_build_object('column', operand.plan);
end $$;
