-- Returns the operand that parses a key's text as kind: 'decimal', 'date' or 'time'. If kind is null, it remains text.
create or replace function audience.convert_key(plan jsonb, kind text) returns audience.operand
language sql immutable
return case kind
  when 'decimal' then row(plan || '{"as": "number"}', kind, 9, -1e28, 1e28)::audience.operand
  when 'date' then row(plan || '{"as": "day"}', kind, 0, null, null)::audience.operand
  when 'time' then row(plan || '{"as": "time"}', kind, 6, null, null)::audience.operand
  else row(plan, 'text', 0, null, null)::audience.operand
end;

-- Returns the operand for a key of a Map or JSON column, as text or as a number. If the key is promoted, it uses the promoted
-- column, which stores the same conversion and so gives the same results.
create or replace function audience.find_key(properties_column audience.source_column, key text, as_number boolean)
returns audience.operand
language plpgsql stable as $$
declare
  promoted audience.source_column;
  plan jsonb := audience.compile_column(properties_column) || jsonb_build_object('key', key);
  operand audience.operand;
begin
  select c.* into promoted
  from audience.promoted_key p join audience.source_column c on (c.source_id, c.name) = (p.source_id, p.column_name)
  where p.source_id = properties_column.source_id and p.properties_column = properties_column.name and p.key = find_key.key and (c.kind = 'text' or as_number)
  order by c.kind = 'text', c.position limit 1;
  if found then
    -- The empty key extracts nothing, but allows comparison with true and false, as for any key.
    plan := audience.compile_column(promoted) || '{"key": ""}';
  end if;
  operand := audience.convert_key(plan, case when as_number then 'decimal' end);
  if promoted.kind = 'decimal' then
    operand.plan := plan;
  end if;
  return operand;
end $$;

-- Resolves a column, or a key of a Map or JSON column written as "column.key". `sample` is a value that it will be compared with,
-- and determines whether a key is read as text, a number or a date, and a time as an instant or a day.
create or replace function audience.find_column(source jsonb, name text, path text, sample jsonb default null)
returns audience.operand
language plpgsql stable as $$
declare
  resolved audience.source_column;
  operand audience.operand;
begin
  select * into resolved from audience.source_column c where c.source_id = (source->'id')::int and c.name = find_column.name;
  if not found then
    select * into resolved from audience.source_column c
    where c.source_id = (source->'id')::int and c.kind = 'keyed' and starts_with(find_column.name, c.name || '.')
      and find_column.name <> c.name || '.'
    order by length(c.name) desc limit 1;
  end if;
  if not found then
    perform audience.raise_rule_error(path, format('unknown column "%s" in source "%s"', name, source->>'name'), format(
      'Its columns: %s. If the table has gained one since, run muster source add again.',
      (select string_agg(c.name, ', ' order by c.position) from audience.source_column c where c.source_id = (source->'id')::int)));
  end if;
  operand := row(audience.compile_column(resolved), resolved.kind, resolved.scale, resolved.min_value, resolved.max_value);

  if resolved.name <> name then
    operand := audience.find_key(resolved, substr(name, length(resolved.name) + 2), coalesce(jsonb_typeof(sample) = 'number', false));
    if audience.get_date_kind(sample) is not null then
      operand := audience.convert_key(operand.plan, audience.get_date_kind(sample));
    end if;
  elsif resolved.kind = 'keyed' then
    perform audience.raise_rule_error(path, format('column "%s" holds keys and values', name), format('Name one as "%s.key".', name));
  elsif resolved.kind = 'other' then
    perform audience.raise_rule_error(path, format('column "%s" cannot be used in a rule: %s', name, resolved.type),
      'Define a column of a plain type over it with audience.define_column.');
  elsif resolved.kind = 'time' and sample #>> '{}' !~ '[0-9]:[0-9]' then
    operand := row(operand.plan || '{"as": "day"}', 'date'::text, 0, null::numeric, null::numeric);
  end if;
  return operand;
end $$;
