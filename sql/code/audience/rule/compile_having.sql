create or replace function audience.compare_numbers(a numeric, op text, b numeric) returns boolean
language sql immutable
return case op when 'eq' then a = b when 'ne' then a <> b when 'gt' then a > b
  when 'gte' then a >= b when 'lt' then a < b when 'lte' then a <= b end;

-- Compiles the aggregate terms and comparisons of a condition with `having`.
create or replace function audience.compile_having(rule jsonb, rows jsonb, path text, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  spec constant jsonb := rule->'having';
  ops constant text[] := '{eq,ne,gt,gte,lt,lte}'::text[];
  zero_without_rows constant text[] := '{count,sum,distinct}'::text[];
  aggregated audience.operand;
  terms jsonb;
  comparisons jsonb := '[]'::jsonb;
  op text;
  op_path text;
  other jsonb;
  number numeric;
  matches_without_rows boolean;
begin
  perform audience.expect_keys(spec, path || '.having', '{count,sum,avg,min,max,distinct,top,bottom}'::text[] || ops);
  aggregated := audience.compile_term(rows, spec, path || '.having',
    (select spec->o from unnest(ops) o where jsonb_typeof(spec->o) <> 'object' limit 1));
  terms := jsonb_build_array(aggregated.plan);
  if spec ?| '{top,bottom}' then
    return jsonb_build_object('terms', terms, 'rank', audience.compile_rank(spec, path || '.having'));
  elsif not spec ?| ops then
    perform audience.raise_rule_error(path || '.having', 'there is no comparison', 'Add eq, ne, gt, gte, lt or lte, or else top or bottom.');
  end if;

  matches_without_rows := aggregated.plan->>'aggregate' = any (zero_without_rows);
  foreach op in array ops loop
    continue when not spec ? op;
    op_path := path || '.having.' || op;
    if jsonb_typeof(spec->op) = 'object' then
      other := audience.compile_threshold_term(rule, spec->op, op_path, aggregated, context);
      number := audience.expect_number(coalesce(spec->op->'times', '1'), op_path || '.times', -1e9, 1e9, 12);
      comparisons := comparisons || jsonb_build_object('op', op, 'value', number, 'term', jsonb_array_length(terms));
      terms := terms || other;
      matches_without_rows := matches_without_rows and other->>'aggregate' = any (zero_without_rows) and audience.compare_numbers(0, op, 0);
    else
      number := audience.compile_number(spec->op, op_path, aggregated, context);
      number := audience.expect_number(to_jsonb(number), op_path, -1e38, 1e38, 24);
      comparisons := comparisons || jsonb_build_object('op', op, 'value', number);
      matches_without_rows := matches_without_rows and audience.compare_numbers(0, op, number);
    end if;
  end loop;
  return jsonb_build_object('terms', terms, 'comparisons', comparisons, 'holds_without_rows', matches_without_rows);
end $$;
