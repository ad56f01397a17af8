-- Compiles a source's contact columns for a plan. as_of does not apply to them.
create or replace function audience.compile_contacts(contact_columns audience.source_contacts, path text) returns jsonb
language plpgsql stable as $$
declare
  source constant jsonb := audience.compile_source((select to_jsonb(s.name) from audience.source s where s.id = contact_columns.source_id), path);
begin
  return jsonb_strip_nulls(jsonb_build_object(
    'source', source, 'country', contact_columns.country,
    'phone', case when contact_columns.phone_column is not null then (audience.find_column(source, contact_columns.phone_column, path)).plan end,
    'email', case when contact_columns.email_column is not null then (audience.find_column(source, contact_columns.email_column, path)).plan end));
end $$;

-- Compiles the contact columns that entries of `kinds` (other than id) are matched against. Raises an error if there are none.
create or replace function audience.compile_list_contacts(name text, kinds text[], path text) returns jsonb[]
language plpgsql stable as $$
declare
  contacts constant jsonb[] := array(
    select audience.compile_contacts(c, path) from audience.source_contacts c
    where (c.phone_column is not null and kinds <> '{email}') or (c.email_column is not null and kinds <> '{phone}')
    order by c.source_id);
begin
  -- The list would match no client, so as a suppression list it would silently suppress none.
  if contacts = '{}' then
    perform audience.raise_rule_error(path, format('list "%s" holds %s, but no source has such a column marked', name,
      case kinds when '{phone}' then 'phones' when '{email}' then 'e-mail addresses' else 'contacts or their hashes' end),
      'Mark one with muster source contacts or audience.mark_contacts. For client ids, put the list with the kind id.');
  end if;
  return contacts;
end $$;

-- Compiles the batches batch_ids of a list to a plan node.
create or replace function audience.compile_batches(name text, batch_ids bigint[], path text) returns jsonb
language plpgsql stable as $$
declare
  kinds constant text[] := array(
    select distinct k from audience.list_batch b, unnest(b.kinds) k where b.id = any (batch_ids) and k <> 'id');
  contacts constant jsonb[] := case when kinds = '{}' then '{}' else audience.compile_list_contacts(name, kinds, path) end;
begin
  return jsonb_build_object('list', jsonb_build_object('name', name, 'contacts', contacts, 'batches', array(
    select jsonb_build_object('id', b.id, 'stored', b.stored) from audience.list_batch b where b.id = any (batch_ids) order by b.id)));
end $$;

create or replace function audience.compile_list(name jsonb, path text) returns jsonb
language plpgsql stable as $$
declare
  list audience.list;
begin
  perform audience.expect_type(name, path, 'string', 'Name a list from audience.list.');
  select * into list from audience.list l where l.name = compile_list.name #>> '{}';
  if not found then
    perform audience.raise_rule_error(path, 'unknown list ' || audience.format_excerpt(name),
      'audience.list lists the lists. Make one with muster list put or audience.put_list.');
  end if;
  return audience.compile_batches(list.name, array(select b.id from audience.list_batch b where b.list_id = list.id), path);
end $$;
