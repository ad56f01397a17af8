-- Converts a value for a non-text column to a number, without rounding: a date to days and a time to seconds since 1970.
create or replace function audience.compile_number(value jsonb, path text, operand audience.operand, context audience.context)
returns numeric
language plpgsql stable as $$
declare
  hint text;
  captures text[];
begin
  case operand.kind
  when 'boolean' then
    perform audience.expect_type(value, path, 'boolean', 'Write true or false.');
    return value::boolean::int;
  when 'date' then
    return audience.to_day_number(audience.parse_day(value, path, context.today));
  when 'time' then
    hint := 'Write a time as "2025-01-31 18:30:00", optionally with a zone as in "+03:00". Do not mix times with dates.';
    captures := regexp_match(value #>> '{}',
      '^([0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)(\.[0-9]{1,9})? ?(Z|[+-][0-9]{2}(?::?[0-9]{2})?)?$');
    if captures is null then
      perform audience.raise_rule_error(path, audience.format_excerpt(value) || ' is not a time', hint);
    end if;
    begin
      return coalesce(captures[2]::numeric, 0) + extract(epoch from
        coalesce((captures[1] || captures[3])::timestamptz, captures[1]::timestamp at time zone context.time_zone));
    exception when datetime_field_overflow or invalid_time_zone_displacement_value then
      perform audience.raise_rule_error(path, format('there is no such time as %s', value), hint);
      return null;
    end;
  else
    return audience.expect_number(value, path, coalesce(operand.min_value, -1e38), coalesce(operand.max_value, 1e38), 76);
  end case;
end $$;

-- Returns the plan representation of a predicate's value: text, a float in decimal notation, or an integer in units of the
-- column's scale. A number between two such integers is rounded in the direction that preserves an inequality; for an equality,
-- which it cannot satisfy, the result is null.
create or replace function audience.compile_value(
  value jsonb, path text, op text, operand audience.operand, context audience.context
) returns text
language plpgsql stable as $$
declare
  number numeric;
begin
  if jsonb_typeof(value) = 'null' then
    perform audience.raise_rule_error(path, 'nothing can be compared with null', 'Write {"is_set": false}.');
  elsif operand.kind = 'text' then
    if operand.plan ? 'key' and jsonb_typeof(value) = 'boolean' then
      return value::text;
    end if;
    perform audience.expect_type(value, path, 'string', format('Column "%s" is text.', operand.plan->>'name'));
    return case when operand.plan->>'type' ~ '^(LowCardinality\()?(Nullable\()?(UUID|IPv6)' then lower(value #>> '{}') else value #>> '{}' end;
  end if;

  number := audience.compile_number(value, path, operand, context);
  if operand.kind = 'float' then
    return number::text;
  end if;
  number := number * ('1e' || operand.scale)::numeric;
  return case
    when op in ('gt', 'lte') then floor(number)
    when op in ('gte', 'lt') then ceil(number)
    when number = floor(number) then floor(number)
  end::text;
end $$;

-- Returns whether audience.compile_value would return every element of list unchanged, so that a long `in` can skip those calls.
create or replace function audience.are_plain_values(list jsonb, operand audience.operand) returns boolean
language sql stable
return case operand.kind
  when 'text' then operand.plan->>'type' !~ 'UUID|IPv6' and not list @? 'strict $[*] ? (@.type() != "string")'
  when 'integer' then list::text !~ '[^-0-9, \]\[]' and not jsonb_path_exists(list, 'strict $[*] ? (@.type() != "number" || @ < $low || @ > $high)',
    jsonb_build_object('low', coalesce(operand.min_value, -1e38), 'high', coalesce(operand.max_value, 1e38)))
end;
