-- Updates a source's columns and read options from ClickHouse's current description.
create or replace function audience.update_source(source jsonb, description jsonb) returns void
language plpgsql security definer as $$
declare
  locked_source_id int;
begin
  -- A gather must not wait for a load that is changing the source. That load records the columns itself.
  select s.id into locked_source_id from audience.source s
  where s.id = (source->>'id')::int and s.database = source->>'database' and s.table_name = source->>'table'
  for no key update skip locked;
  if not found then
    return;
  end if;

  update audience.source s
  set read_final = description ? 'final', read_options = description - 'final' - 'columns'
  where s.id = locked_source_id;

  with described as (
    select d.*, e.position
    from jsonb_array_elements(description->'columns') with ordinality e (value, position),
      jsonb_to_record(e.value) d (name text, type text, kind text, scale int, min_value numeric, max_value numeric, expression text)
  ), dropped as (
    -- A defined column that is missing from the description was created after it, and is kept.
    delete from audience.source_column c
    where c.source_id = locked_source_id and c.expression is null and c.name not in (select d.name from described d)
  )
  insert into audience.source_column as c (source_id, name, position, type, kind, scale, min_value, max_value, expression)
  select locked_source_id, d.name, d.position, d.type, d.kind, d.scale, d.min_value, d.max_value, d.expression from described d
  on conflict (source_id, name) do update
    set position = excluded.position, type = excluded.type, kind = excluded.kind, scale = excluded.scale,
      min_value = excluded.min_value, max_value = excluded.max_value, expression = excluded.expression
    where excluded.expression is null or c.expression = excluded.expression;
end $$;
