-- Compiles one predicate on one column.
create or replace function audience.compile_predicate(
  source jsonb, name text, op text, value jsonb, path text, ignore_case boolean, context audience.context
) returns jsonb
language plpgsql stable as $$
declare
  is_list constant boolean := op in ('in', 'not_in');
  sample constant jsonb := case when is_list then value->0 when op <> 'is_set' and jsonb_typeof(value) <> 'object' then value end;
  is_date_range constant boolean := op in ('gt', 'gte', 'lt', 'lte') and audience.get_date_kind(value) is not null;
  -- Without a sample, a key resolves as text. A column that was promoted as a number omits the key's array values.
  operand audience.operand := audience.find_column(source, name, path);
  predicate jsonb := '{}'::jsonb;
begin
  if operand.plan ? 'key' then
    predicate := '{"elements": true}';
    operand := audience.convert_key(operand.plan, case
      when op = 'anniversary' then 'date'
      when is_date_range then audience.get_date_kind(value)
      when jsonb_typeof(sample) = 'number' then 'decimal' end);
    if operand.kind = 'text' and (op in ('eq', 'ne') or is_list and jsonb_typeof(value) = 'array') then
      predicate := predicate || audience.compile_key_dates(operand.plan, case when is_list then value else jsonb_build_array(value) end, path, context);
    end if;
  elsif operand.kind = 'time' then
    operand := audience.find_column(source, name, path, sample);
  elsif operand.kind = 'text' and is_date_range then
    perform audience.raise_rule_error(path, format('column "%s" is text, and cannot be compared with the date %s', name, audience.format_excerpt(value)),
      'Define a column that parses it, such as toDate32OrNull(...), and test that.');
  elsif operand.kind = 'text' and not operand.plan ? 'expression' and name is distinct from source #>> '{client,name}' then
    -- File loads and events store an array as JSON text.
    if (select s.owned from audience.source s where s.id = (compile_predicate.source->'id')::int) then
      predicate := '{"elements": true}';
    end if;
  end if;
  predicate := predicate || jsonb_build_object('column', operand.plan, 'op', case op when 'eq' then 'in' when 'ne' then 'not_in' else op end);

  if operand.kind <> 'text' and (ignore_case or op in ('starts_with', 'contains')) then
    perform audience.raise_rule_error(path, format('%s needs text, and column "%s" is of type %s',
      case when ignore_case then 'ignore_case' else op end, name, operand.plan->>'type'), 'Use eq, in, or a range.');
  elsif ignore_case then
    predicate := predicate || '{"ignore_case": true}';
  end if;

  if op = 'is_set' then
    perform audience.expect_type(value, path, 'boolean', 'Write true or false.');
    return predicate - 'ignore_case' || jsonb_build_object('op', case when value::boolean then 'is_set' else 'is_unset' end);
  elsif op = 'anniversary' then
    return predicate || audience.compile_anniversary(value, path, operand, context);
  elsif is_list and jsonb_typeof(value) = 'object' then
    return predicate || jsonb_build_object('lookup', audience.compile_lookup(value, path, context));
  elsif not is_list then
    return predicate || jsonb_build_object('values', array_remove(array[audience.compile_value(value, path, op, operand, context)], null));
  end if;

  perform audience.expect_type(value, path, 'array', 'Give a list of values, or a lookup.');
  if audience.are_plain_values(value, operand) then
    return predicate || jsonb_build_object('values', array(select distinct jsonb_array_elements_text(value) collate "C" order by 1));
  end if;
  return predicate || jsonb_build_object('values', array(
    select distinct compiled collate "C"
    from jsonb_array_elements(value) with ordinality e (element, position),
      audience.compile_value(e.element, format('%s[%s]', path, e.position - 1), op, operand, context) compiled
    where compiled is not null
    order by 1));
end $$;
