-- Compiles a lookup: the values of a column in the selected rows of another source.
create or replace function audience.compile_lookup(lookup jsonb, path text, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  source jsonb;
begin
  perform audience.expect_keys(lookup, path, '{lookup,column,where,during}');
  source := audience.compile_source(lookup->'lookup', path || '.lookup', need_clients => false);
  perform audience.expect_type(lookup->'column', path || '.column', 'string', 'Name the column that holds the values.');
  return jsonb_build_object(
    'column', (audience.find_column(source, lookup->>'column', path || '.column')).plan,
    'rows', audience.compile_rows(source, lookup, path, audience.increment_depth(context, path)));
end $$;
