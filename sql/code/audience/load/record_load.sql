create or replace function audience.record_load(source_name text)
returns void
language plpgsql security definer
as $$
declare
  pending audience.pending_load;
  loaded_source_id int;
begin
  update audience.pending_load p set state = 'finished'
  where p.source_name = record_load.source_name
  returning p.* into strict pending;
  select id into strict loaded_source_id from audience.source where name = pending.source_name;

  if pending.replaces then
    delete from audience.load where source_id = loaded_source_id;
  end if;
  insert into audience.load (source_id, digest, file_name, row_count, email_case)
  values (loaded_source_id, pending.digest, pending.file_name, pending.row_count, pending.email_case);
end
$$;

comment on function audience.record_load is 'Internal. Marks a published pending load as finished and records it in audience.load.';
