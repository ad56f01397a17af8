-- Looks up a column, or a key of a Map or JSON column written as "column.key".
-- `sample` is a value that it will be compared with. That decides whether a key
-- is read as text or as a number, and a time as an instant or as a day.
create or replace function audience.find_column(source jsonb, name text, path text, sample jsonb default null)
returns audience.operand
language plpgsql stable as $$
declare
  known audience.source_column;
  operand audience.operand;
begin
  select * into known from audience.source_column c where c.source_id = (source->'id')::int and c.name = find_column.name;
  if not found then
    select * into known from audience.source_column c
    where c.source_id = (source->'id')::int and c.kind = 'keyed' and starts_with(find_column.name, c.name || '.')
      and find_column.name <> c.name || '.'
    order by length(c.name) desc limit 1;
  end if;
  if not found then
    perform audience.refuse(path, format('unknown column "%s" in source "%s"', name, source->>'name'), format(
      'Its columns: %s. If the table has gained one since, run muster source add again.',
      (select string_agg(c.name, ', ' order by c.position) from audience.source_column c where c.source_id = (source->'id')::int)));
  end if;
  operand := row(audience.column_json(known), known.kind, known.scale, known.min_value, known.max_value);

  if known.name <> name then
    operand.plan := operand.plan || jsonb_build_object('key', substr(name, length(known.name) + 2));
    operand.kind := 'text';
    if jsonb_typeof(sample) = 'number' then
      operand := row(operand.plan || '{"as": "number"}', 'decimal'::text, 9, -1e28, 1e28);
    end if;
  elsif known.kind = 'keyed' then
    perform audience.refuse(path, format('column "%s" holds keys and values', name), format('Name one as "%s.key".', name));
  elsif known.kind = 'other' then
    perform audience.refuse(path, format('column "%s" cannot be used in a rule: %s', name, known.type),
      'Define a column of a plain type over it with audience.define_column.');
  elsif known.kind = 'time' and sample #>> '{}' !~ '[0-9]:[0-9]' then
    operand := row(operand.plan || '{"as": "day"}', 'date'::text, 0, null::numeric, null::numeric);
  end if;
  return operand;
end $$;
