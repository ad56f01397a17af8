-- Returns what an export writes besides client ids, in the format that bitmapworker/export decodes: columns of a source, or the
-- contacts of one source or of all sources. Returns null if all arguments are null.
create or replace function audience.compile_export_selection(source text, columns text[], platform text) returns jsonb
language plpgsql stable security definer as $$
declare
  zone constant jsonb := (select jsonb_build_object('zone', s.time_zone) from audience.settings s);
  compiled_source constant jsonb := case when source is not null then audience.compile_source(to_jsonb(source), 'source') end;
  contacts jsonb;
begin
  if source is null and columns is null and platform is null then
    return null;
  elsif (platform is null) = (columns is null) or columns = '{}' or (platform is null and source is null) then
    raise invalid_parameter_value using
      message = 'an export takes either a source and its columns, or a platform',
      hint = 'For example --source clients --columns name,region, or --for meta.';
  elsif platform not in ('google', 'meta', 'yandex') then
    raise invalid_parameter_value using message = format('unknown platform "%s"', platform), hint = 'Use google, meta or yandex.';
  end if;

  if platform is null then
    -- The client column is always exported first, so it is removed here.
    columns := array(
      select c.name from unnest(columns) with ordinality c (name, column_number)
      where c.name <> compiled_source #>> '{client,name}' group by c.name order by min(c.column_number));
    if 'client_id' = any (columns) then
      raise invalid_parameter_value using
        message = 'the column "client_id" would clash with the export''s first', hint = 'Give it another name with muster source column.';
    end if;
    return case when columns <> '{}' then zone || jsonb_build_object('source', compiled_source, 'columns', array(
      select (audience.find_column(compiled_source, c.name, 'columns')).plan from unnest(columns) with ordinality c (name, column_number) order by c.column_number)) end;
  end if;

  select jsonb_agg(audience.compile_contacts(c, 'contacts') order by c.source_id) into contacts
  from audience.source_contacts c where compiled_source is null or c.source_id = (compiled_source->'id')::int;
  if contacts is null then
    raise object_not_in_prerequisite_state using
      message = coalesce('source "' || source || '" has no', 'no source has') || ' columns of contacts',
      hint = 'Mark them with muster source contacts.';
  end if;
  return zone || jsonb_build_object('platform', platform, 'contacts', contacts, 'all_contacts', array(
    select audience.compile_contacts(c, 'contacts') from audience.source_contacts c order by c.source_id));
end $$;
