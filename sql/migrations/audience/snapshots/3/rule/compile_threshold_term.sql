-- Compiles an aggregate that is used as a threshold. It inherits the condition's source and `during` unless it has its own, and
-- never inherits `where`.
create or replace function audience.compile_threshold_term(
  rule jsonb, spec jsonb, path text, compared audience.operand, context audience.context
) returns jsonb
language plpgsql stable as $$
declare
  source jsonb;
  inherited jsonb := '{}'::jsonb;
  threshold audience.operand;
begin
  perform audience.expect_keys(spec, path, '{count,sum,avg,min,max,distinct,times,source,where,near,during}');
  source := audience.compile_source(coalesce(spec->'source', rule->'source'), path || '.source');
  if rule ? 'each' and (spec ? 'during' or not source ? 'time') then
    perform audience.raise_rule_error(path, 'with each, both aggregates are of the same month', 'Leave out during, and use a source with a time column.');
  elsif rule ? 'during' and source ? 'time' then
    inherited := jsonb_build_object('during', rule->'during');
  end if;

  threshold := audience.compile_term(audience.compile_rows(source, inherited || spec, path, context), spec, path, null);
  if threshold.kind <> compared.kind or (compared.kind <> 'decimal' and spec ? 'times') then
    perform audience.raise_rule_error(path, 'these aggregates cannot be compared',
      'Compare numbers with numbers, dates with dates and times with times. Only numbers take "times".');
  end if;
  return threshold.plan;
end $$;
