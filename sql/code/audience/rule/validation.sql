-- Raises a validation error for the element of a rule at path.
create or replace function audience.raise_rule_error(path text, problem text, hint text) returns void
language plpgsql stable as $$
begin
  raise invalid_parameter_value using message = format('%s: %s', path, problem), hint = hint;
end $$;

-- Returns a JSON value as text, truncated to 60 characters for an error message.
create or replace function audience.format_excerpt(value jsonb) returns text
language sql immutable
return case when length(value::text) > 60 then left(value::text, 57) || '...' else value::text end;

-- Appends key to a JSON path, quoted if necessary.
create or replace function audience.append_path(path text, key text) returns text
language sql stable
return path || '.' || case when key ~ '^\w+$' then key else to_jsonb(key)::text end;

-- Raises an error unless value is present and has the JSON type `type`.
create or replace function audience.expect_type(value jsonb, path text, type text, hint text) returns void
language plpgsql stable as $$
begin
  if value is null then
    perform audience.raise_rule_error(path, 'this is missing', hint);
  elsif jsonb_typeof(value) <> type then
    perform audience.raise_rule_error(
      path, format('expected %s %s, not %s', case when type ~ '^[ao]' then 'an' else 'a' end, type, audience.format_excerpt(value)), hint);
  end if;
end $$;

-- Raises an error unless value is an object whose keys are all in `allowed`.
create or replace function audience.expect_keys(value jsonb, path text, allowed text[]) returns void
language plpgsql stable as $$
declare
  hint text;
  unknown_key text;
begin
  if jsonb_typeof(value) = 'object' and value - allowed = '{}' then
    return;
  end if;
  hint := format('The valid keys are: %s.', array_to_string(allowed, ', '));
  perform audience.expect_type(value, path, 'object', hint);
  unknown_key := (select min(k) from jsonb_object_keys(value - allowed) k);
  perform audience.raise_rule_error(audience.append_path(path, unknown_key), format('unknown key "%s"', unknown_key), hint);
end $$;

-- Returns value as a number. Raises an error unless it is from low to high with at most `places` decimal places, limits that keep
-- ClickHouse's arithmetic exact.
create or replace function audience.expect_number(value jsonb, path text, low numeric, high numeric, places int)
returns numeric
language plpgsql stable as $$
declare
  number numeric;
begin
  perform audience.expect_type(value, path, 'number', 'Write a number with no quotes around it.');
  number := trim_scale(value::numeric);
  if number not between low and high then
    perform audience.raise_rule_error(path, audience.format_excerpt(value) || ' is out of range', format('It must be from %s to %s.', low, high));
  elsif scale(number) > places then
    perform audience.raise_rule_error(
      path, audience.format_excerpt(value) || case places when 0 then ' is not a whole number' else ' has too many decimal places' end,
      format('It may have %s decimal places.', places));
  end if;
  return number;
end $$;
