-- Compiles the predicate that a row's coordinates are within a distance of a point.
create or replace function audience.compile_near(source jsonb, near jsonb, path text) returns jsonb
language plpgsql stable as $$
declare
  axis text;
  operand audience.operand;
  columns jsonb := '{}'::jsonb;
begin
  perform audience.expect_keys(near, path, '{latitude,longitude,point,km}');
  foreach axis in array '{latitude,longitude}'::text[] loop
    perform audience.expect_type(near->axis, path || '.' || axis, 'string', 'Name a column that holds degrees.');
    operand := audience.find_column(source, near->>axis, path || '.' || axis, '0');
    if operand.kind not in ('integer', 'decimal', 'float') then
      perform audience.raise_rule_error(path || '.' || axis, format('column "%s" is not a number', near->>axis), 'It must hold degrees.');
    end if;
    columns := columns || jsonb_build_object(axis, operand.plan);
  end loop;
  if jsonb_typeof(near->'point') is distinct from 'array' or near->'point'->1 is null or near->'point'->2 is not null then
    perform audience.raise_rule_error(path || '.point', 'expected two numbers', 'Write [latitude, longitude].');
  end if;

  return jsonb_build_object('column', columns->'latitude', 'op', 'near', 'near', jsonb_build_object(
    'longitude', columns->'longitude',
    'point', array[
      audience.expect_number(near->'point'->0, path || '.point[0]', -90, 90, 30),
      audience.expect_number(near->'point'->1, path || '.point[1]', -180, 180, 30)],
    'km', audience.expect_number(near->'km', path || '.km', 0, 40000, 30)));
end $$;
