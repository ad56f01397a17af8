-- Checks the types of the contact columns, and returns the params of the task that validates their values.
create or replace function audience.build_contacts_spec(source text, phone text, email text, country text, force boolean) returns jsonb
language plpgsql stable security definer as $$
declare
  contact_columns audience.source_contacts := row((audience.find_source(source)).id, phone, email, upper(country));
  previous constant audience.source_contacts := (select c from audience.source_contacts c where c.source_id = contact_columns.source_id);
  invalid_column record;
begin
  -- A new country applies to the existing phone column, and a new phone column uses the stored country.
  contact_columns.phone_column := coalesce(phone, case when country is not null then previous.phone_column end);
  contact_columns.country := coalesce(contact_columns.country, previous.country);
  if contact_columns.phone_column is null and email is null then
    raise invalid_parameter_value using
      message = 'name a column of phones, one of e-mail addresses, or both', hint = 'audience.source_column lists the columns.';
  end if;
  select c.name, c.type into invalid_column from audience.source_column c
  where c.source_id = contact_columns.source_id and c.kind <> 'text' and (c.name = email or (c.name = phone and c.kind <> 'integer'));
  if found then
    raise datatype_mismatch using
      message = format('column "%s" is of type %s', invalid_column.name, invalid_column.type), hint = 'Addresses are text, and phones are text or integers.';
  end if;
  return audience.compile_contacts(contact_columns, 'contacts') || jsonb_build_object('force', force is true);
end $$;

create or replace procedure audience.mark_contacts(
  source text, phone text default null, email text default null, country text default null, force boolean default false
)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_source_task('audience.mark_contacts', audience.build_contacts_spec(source, phone, email, country, force));
  call tq.wait(process_id);
end $$;

comment on procedure audience.mark_contacts is
  'Declares the phone and e-mail columns of a source that lists are matched against. country applies to phone numbers without a '
  'country code. Null arguments keep their current values. Replacing a column or country that a suppression list is matched against '
  'requires force.';

-- Raises an error if changing the contact columns from previous to updated could stop a suppression list from matching a client.
create or replace function audience.check_contact_column_change(previous audience.source_contacts, updated audience.source_contacts, hint text)
returns void
language plpgsql stable as $$
declare
  conflict record;
begin
  select m.column_name, l.name as list_name into conflict
  from (values
    (previous.phone_column, 'email', (previous.phone_column, previous.country) is distinct from (updated.phone_column, updated.country)),
    (previous.email_column, 'phone', previous.email_column is distinct from updated.email_column)
  ) m (column_name, other_kind, is_changed)
  join audience.list_summary l on l.is_suppression and not l.kinds <@ array['id', m.other_kind]
  where m.column_name is not null and m.is_changed
  order by l.name, m.column_name;
  if found then
    raise check_violation using hint = hint, message = format(
      'suppression list "%s" is matched against column "%s" of source "%s", and this change could let its clients be contacted again',
      conflict.list_name, conflict.column_name, (select s.name from audience.source s where s.id = previous.source_id));
  end if;
end $$;

-- Returns a source's contact columns, or null if it has none, and locks them until the transaction ends.
create or replace function audience.lock_contact_columns(source_id int) returns audience.source_contacts
language plpgsql as $$
begin
  perform from audience.source s where s.id = lock_contact_columns.source_id for no key update;
  return (select c from audience.source_contacts c where c.source_id = lock_contact_columns.source_id);
end $$;

create or replace function audience.update_contact_columns(previous audience.source_contacts, updated audience.source_contacts, force boolean)
returns void
language plpgsql as $$
begin
  if force is not true then
    perform audience.check_contact_column_change(previous, updated, 'To proceed anyway, add --force, or force => true in SQL.');
  end if;
  if updated.phone_column is null and updated.email_column is null then
    delete from audience.source_contacts c where c.source_id = updated.source_id;
  else
    insert into audience.source_contacts select updated.*
    on conflict on constraint source_contacts_pkey do update
      set phone_column = excluded.phone_column, email_column = excluded.email_column, country = excluded.country;
  end if;
end $$;

create or replace function audience.record_contacts(source_id int, phone text, email text, country text, force boolean) returns void
language plpgsql security definer as $$
declare
  previous constant audience.source_contacts := audience.lock_contact_columns(source_id);
begin
  perform audience.update_contact_columns(previous, row(
    source_id, coalesce(phone, previous.phone_column), coalesce(email, previous.email_column), coalesce(country, previous.country)
  )::audience.source_contacts, force);
end $$;

create or replace function audience.unmark_contacts(source text, phone text default null, email text default null, force boolean default false)
returns void
language plpgsql security definer as $$
declare
  previous constant audience.source_contacts := audience.lock_contact_columns((audience.find_source(source)).id);
  updated audience.source_contacts := previous;
  unknown_column constant text := case
    when phone <> coalesce(previous.phone_column, '') then format('phone column "%s"', phone)
    when email <> coalesce(previous.email_column, '') then format('e-mail column "%s"', email) end;
begin
  if unknown_column is not null then
    raise undefined_column using
      message = format('source "%s" has no marked %s', source, unknown_column), hint = 'audience.source_contacts lists the marked columns.';
  end if;
  if phone is not null or email is null then
    updated.phone_column := null;
    updated.country := null;
  end if;
  if email is not null or phone is null then
    updated.email_column := null;
  end if;
  perform audience.update_contact_columns(previous, updated, force);
end $$;

comment on function audience.unmark_contacts is
  'Removes the given contact columns of a source, or all of them if phone and email are null. Removing one that a suppression list is '
  'matched against requires force.';

create or replace function audience.protect_contact_source() returns trigger
language plpgsql security definer as $$
begin
  perform audience.check_contact_column_change(c, null,
    'Unmark its columns first, with muster source contacts --off --force, or audience.unmark_contacts with force => true.')
  from audience.source_contacts c where c.source_id = old.id;
  return old;
end $$;

create or replace trigger protect_contact_source before delete on audience.source
for each row execute function audience.protect_contact_source();

-- Records a suppression change if any suppression list is matched against contact columns.
create or replace function audience.record_contact_column_change() returns trigger
language plpgsql as $$
begin
  if exists (select from audience.list_summary l where l.is_suppression and not l.kinds <@ '{id}') then
    perform audience.record_suppression_change();
  end if;
  return null;
end $$;

create or replace trigger record_contact_column_change after insert or update or delete on audience.source_contacts
for each row execute function audience.record_contact_column_change();

-- Returns an array with the task that indexes a source's contacts, or an empty array if it has no contact columns.
create or replace function audience.build_contact_index_tasks(source_id int) returns jsonb
language plpgsql stable as $$
begin
  return (
    select coalesce(jsonb_agg(audience.build_task('contacts', 'audience.index_contacts', audience.compile_contacts(c, 'contacts'))), '[]')
    from audience.source_contacts c where c.source_id = build_contact_index_tasks.source_id);
end $$;
