-- Checks a source's contact columns, and returns them for a worker to try out.
create or replace function audience.contacts_spec(source text, phone text, email text, country text) returns jsonb
language plpgsql stable security definer as $$
declare
  marked constant audience.source_contacts := row((audience.find_source(source)).id, phone, email, upper(country));
  unfit record;
begin
  if phone is null and email is null then
    raise invalid_parameter_value using
      message = 'name a column of phones, one of e-mail addresses, or both', hint = 'audience.source_column lists the columns.';
  end if;
  select c.name, c.type into unfit from audience.source_column c
  where c.source_id = marked.source_id and c.kind <> 'text' and (c.name = email or (c.name = phone and c.kind <> 'integer'));
  if found then
    raise datatype_mismatch using
      message = format('column "%s" is of type %s', unfit.name, unfit.type), hint = 'Addresses are text, and phones are text or integers.';
  end if;
  return audience.compile_contacts(marked, 'contacts');
end $$;

create or replace procedure audience.mark_contacts(
  source text, phone text default null, email text default null, country text default null
)
language plpgsql as $$
declare
  process_id bigint := audience.submit_source_task('audience.mark_contacts', audience.contacts_spec(source, phone, email, country));
begin
  call tq.wait(process_id);
end $$;

comment on procedure audience.mark_contacts is
  'Marks the columns that lists of contacts are matched against, in place of any marked before. country is that of phones with no code.';

create or replace function audience.record_contacts(source_id int, phone text, email text, country text) returns void
language plpgsql security definer as $$
begin
  insert into audience.source_contacts values (source_id, phone, email, country)
  on conflict on constraint source_contacts_pkey do update
    set phone_column = excluded.phone_column, email_column = excluded.email_column, country = excluded.country;
end $$;

create or replace function audience.unmark_contacts(source text) returns void
language plpgsql security definer as $$
declare
  unmarked constant audience.source := audience.find_source(source);
begin
  delete from audience.source_contacts c where c.source_id = unmarked.id;
end $$;

comment on function audience.unmark_contacts is 'Undoes audience.mark_contacts.';

create or replace function audience.note_contacts() returns trigger
language plpgsql as $$
begin
  if exists (select from audience.list_summary l where l.is_suppression and not l.kinds <@ '{id}') then
    perform audience.note_suppression();
  end if;
  return null;
end $$;

create or replace trigger note_contacts after insert or update or delete on audience.source_contacts
for each row execute function audience.note_contacts();

-- The task that indexes a source's contacts, in an array that is empty if it has none.
create or replace function audience.contact_index_tasks(source_id int) returns jsonb
language plpgsql stable as $$
begin
  return (
    select coalesce(jsonb_agg(audience.task('contacts', 'audience.index_contacts', audience.compile_contacts(c, 'contacts'))), '[]')
    from audience.source_contacts c where c.source_id = contact_index_tasks.source_id);
end $$;
