-- Creates or updates a source from spec and from ClickHouse's description of its table. Returns the source id.
create or replace function audience.record_source(spec jsonb, description jsonb) returns int
language plpgsql security definer as $$
declare
  source audience.source;
  requirement record;
  described record;
begin
  if coalesce(spec->>'name', '') !~ '^[^[:cntrl:]]{1,200}$' then
    raise exception 'a source''s name must be 1 to 200 characters on one line'
      using errcode = 'invalid_parameter_value', hint = 'Rules refer to the source by this name.';
  end if;

  for requirement in
    select * from (values
      ('client', array['integer', 'text'], 'an integer, a string or a UUID'),
      ('time', array['date', 'time'], 'a Date or a DateTime')) d (role, kinds, expected_type)
    where spec ? d.role
  loop
    select * into described from jsonb_to_recordset(description->'columns') c (name text, type text, kind text)
    where c.name = spec->>requirement.role;
    if not found then
      raise exception 'table %.% has no column "%"', spec->>'database', spec->>'table', spec->>requirement.role
        using errcode = 'undefined_column',
          hint = 'Its columns are: ' || (select string_agg(c->>'name', ', ') from jsonb_array_elements(description->'columns') c) || '.';
    elsif described.kind <> all (requirement.kinds) then
      raise exception 'the % column "%" is of type %', requirement.role, described.name, described.type
        using errcode = 'datatype_mismatch', hint = format('It must be %s.', requirement.expected_type);
    end if;
  end loop;

  perform audience.replace_defined_column(spec->>'name', c->>'name', c)
  from jsonb_array_elements(description->'columns') c where c->>'name' = spec #>> '{define,name}';

  insert into audience.source as s (name, database, table_name, client_column, time_column, owned)
  values (spec->>'name', spec->>'database', spec->>'table', spec->>'client', spec->>'time', spec ? 'owned')
  on conflict (name) do update
    set database = excluded.database, table_name = excluded.table_name,
      client_column = excluded.client_column, time_column = excluded.time_column
    -- Changing the table of a loaded source would orphan its rows.
    where s.owned = excluded.owned or (s.database, s.table_name) = (excluded.database, excluded.table_name)
  returning * into source;
  if not found then
    raise exception 'source "%" exists already, on another table', spec->>'name'
      using errcode = 'duplicate_object', hint = 'Choose another name, or remove that source first.';
  end if;

  delete from audience.source_column c where c.source_id = source.id;
  perform audience.update_source(spec || jsonb_build_object('id', source.id), description);
  return source.id;
end $$;
