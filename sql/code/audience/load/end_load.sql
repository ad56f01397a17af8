create or replace function audience.end_load(source_name text)
returns void
language sql security definer
as $$
  delete from audience.pending_load p where p.source_name = end_load.source_name;
  select audience.schedule_load_recovery();
$$;

comment on function audience.end_load is 'Internal. Deletes a source''s pending load after its staging and backup tables are dropped.';
