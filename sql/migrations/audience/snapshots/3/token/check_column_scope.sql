-- Returns whether a ClickHouse expression may read column_name. A string literal that contains the name also matches.
create or replace function audience.mentions_column(expression text, column_name text) returns boolean
language sql immutable
return expression ~ ('(^|\W)' || regexp_replace(column_name, '\W', '\\\&', 'g') || '($|\W)');

-- Returns the columns and keys of source that contain contacts: the contact columns of any source on the same table, the columns
-- that those are computed from, and the columns computed from any of these.
create or replace function audience.list_contact_columns(source audience.source) returns setof text
language sql stable
begin atomic
  with recursive sibling as (
    select s.id from audience.source s where (s.database, s.table_name) = ((source).database, (source).table_name)
  ), contact_column (name) as (
    select unnest(array[c.phone_column, c.email_column]) from audience.source_contacts c join sibling s on s.id = c.source_id
  ), promoted as (
    select p.column_name, p.properties_column, p.properties_column || '.' || p.key as key_name from audience.promoted_key p join sibling s on s.id = p.source_id
  ), mention (output, input) as (
    select d.name, c.name
    from audience.source_column d join sibling s on s.id = d.source_id join audience.source_column c using (source_id)
    where audience.mentions_column(d.expression, c.name)
  ), origin (name) as (
    select m.name from contact_column m
    union
    select e.input from origin o
    join (table mention union select p.column_name, p.key_name from promoted p) e on e.output = o.name
  ), derived (name) as (
    select o.name from origin o
    union
    select e.output from derived o join (
      table mention
      union select p.column_name, unnest(array[p.key_name, p.properties_column]) from promoted p
      -- An expression that reads a Map or JSON column may read any key of it.
      union select m.output, k.name from mention m join origin k on starts_with(k.name, m.input || '.')
    ) e on e.input = o.name
  )
  select d.name from derived d where d.name is not null;
end;

-- Raises an error if column_name contains contacts and the token does not have the scope contacts.
create or replace function audience.check_column_scope(token_name text, source text, column_name text) returns void
language plpgsql stable security definer as $$
begin
  if exists (
    select from audience.source s, audience.list_contact_columns(s) c
    where s.name = check_column_scope.source and (c = column_name or starts_with(column_name, c || '.'))
  ) and not exists (select from audience.valid_token t where t.name = token_name and 'contacts' = any (t.scopes)) then
    raise insufficient_privilege using
      message = format('column "%s" holds contacts or is computed from them, and the token "%s" lacks the scope contacts',
        column_name, token_name),
      hint = '`muster token create NAME --scope contacts` creates a token with that scope.';
  end if;
end $$;
