-- Submits a task that changes a source. Only a runner can connect to ClickHouse, so SQL callers go through the queue.
create or replace function audience.submit_source_task(type text, params jsonb) returns bigint
language plpgsql security definer as $$
begin
  return tq.submit('source', jsonb_build_array(audience.build_task(substr(type, length('audience.') + 1), type, params)));
end $$;

create or replace procedure audience.add_source(
  name text, database text, table_name text, client_column text, time_column text default null
)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_source_task('audience.register', pg_catalog.jsonb_strip_nulls(pg_catalog.jsonb_build_object(
    'name', name, 'database', database, 'table', table_name, 'client', client_column, 'time', time_column)));
  call tq.wait(process_id);
end $$;

comment on procedure audience.add_source is
  'Registers a ClickHouse table or view as a source, or reloads its columns. If client_column is null, the source is a lookup table.';

create or replace procedure audience.remove_source(name text)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_source_task('audience.remove', pg_catalog.to_jsonb((audience.find_source(name)).name));
  call tq.wait(process_id);
end $$;

comment on procedure audience.remove_source is 'Removes a source. Its table is dropped only if Muster created it.';
