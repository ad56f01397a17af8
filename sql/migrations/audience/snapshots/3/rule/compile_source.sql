-- Returns the plan representation of a column.
create or replace function audience.compile_column(c audience.source_column) returns jsonb
language plpgsql stable as $$
begin
  if c.expression is null then
    return jsonb_build_object('name', c.name, 'type', c.type);
  end if;
  -- A defined column is evaluated in the installation's time zone.
  return jsonb_strip_nulls(jsonb_build_object('name', c.name, 'type', c.type, 'expression', c.expression,
    'time_zone', (select s.time_zone from audience.settings s),
    'time_columns', (
      select string_agg(t.name, e'\x1f' order by t.name) from audience.source_column t
      where t.source_id = c.source_id and t.kind = 'time' and t.expression is null)));
end $$;

-- Returns the plan representation of a source. If need_clients is true, it rejects a lookup table.
create or replace function audience.compile_source(name jsonb, path text, need_clients boolean default true) returns jsonb
language plpgsql stable as $$
declare
  source audience.source;
  compiled jsonb;
begin
  perform audience.expect_type(name, path, 'string', 'Name a source from audience.source.');
  select * into source from audience.source s where s.name = compile_source.name #>> '{}';
  if not found then
    perform audience.raise_rule_error(path, 'unknown source ' || audience.format_excerpt(name), coalesce(
      'The sources: ' || (select string_agg(s.name, ', ' order by s.name) from audience.source s) || '.',
      'There are no sources yet: add one with muster load or muster source add.'));
  elsif need_clients and source.client_column is null then
    perform audience.raise_rule_error(path, format('source "%s" is a lookup table, with no clients', source.name),
      'Use it as {"in": {"lookup": ..., "column": ...}}.');
  end if;

  compiled := jsonb_build_object('id', source.id, 'name', source.name, 'generation', source.generation,
    'database', source.database, 'table', source.table_name, 'final', source.read_final) || source.read_options;
  if need_clients then
    compiled := compiled || jsonb_build_object('client', (audience.find_column(compiled, source.client_column, path)).plan);
  end if;
  if source.time_column is not null then
    compiled := compiled || jsonb_build_object('time', (audience.find_column(compiled, source.time_column, path)).plan);
  end if;
  return compiled;
end $$;
