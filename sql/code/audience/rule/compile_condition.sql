-- Compiles a condition on a source's rows. Without `having`, a client matches if it has at least one selected row.
create or replace function audience.compile_condition(rule jsonb, path text, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  rows jsonb;
  condition jsonb;
begin
  perform audience.expect_keys(rule, path, '{source,where,near,during,having,each,at_least}');
  rows := audience.compile_rows(audience.compile_source(rule->'source', path || '.source'), rule, path, context);
  if rule ? 'having' then
    condition := audience.compile_having(rule, rows, path, context);
  else
    condition := jsonb_build_object('terms', jsonb_build_array(jsonb_build_object('rows', rows, 'aggregate', 'count')));
  end if;

  if rule ? 'each' then
    condition := condition || audience.compile_each(rule, path, context);
  elsif rule ? 'at_least' then
    perform audience.raise_rule_error(path || '.at_least', 'at_least counts months, and needs each', 'Add "each": "month".');
  end if;
  return jsonb_build_object('condition', condition);
end $$;
