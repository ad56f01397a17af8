-- Deletes a source from the catalog. Returns its table if Muster created it, for the caller to drop.
create or replace function audience.delete_source(name text) returns jsonb
language plpgsql security definer as $$
declare
  source audience.source := audience.find_source(name);
begin
  update audience.stored_set s set date_retired = tq.now() where s.source_id = source.id and s.date_retired is null;
  delete from audience.source s where s.id = source.id;
  return case when source.owned then jsonb_build_object('database', source.database, 'table', source.table_name) end;
end $$;
