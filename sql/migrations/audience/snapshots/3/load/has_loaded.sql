create or replace function audience.has_loaded(source_name text, digest bytea)
returns boolean
language sql stable
as $$
  select exists (
    select
    from audience.load
    join audience.source on source.id = load.source_id
    where source.name = has_loaded.source_name and load.digest = has_loaded.digest
  )
$$;

comment on function audience.has_loaded is 'Internal. Returns whether a source contains the rows of the file with this digest.';

create or replace function audience.get_load_email_case(source_name text)
returns text
language sql stable
as $$
  select load.email_case
  from audience.load
  join audience.source on source.id = load.source_id
  where source.name = get_load_email_case.source_name
  order by load.date_loaded desc limit 1
$$;

comment on function audience.get_load_email_case is
  'Internal. Returns the --email-case of a source''s last load, which the next load inherits.';
