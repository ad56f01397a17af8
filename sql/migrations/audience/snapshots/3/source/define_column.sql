-- Returns the params of the audience.register task that defines a column.
create or replace function audience.build_column_spec(source text, name text, expression text) returns jsonb
language plpgsql stable security definer as $$
declare
  s constant audience.source := audience.find_source(source);
begin
  if coalesce(name, '') = '' or coalesce(expression, '') = '' then
    raise invalid_parameter_value using
      message = 'a column needs a name and an expression', hint = 'For example: total, Quantity * UnitPrice.';
  end if;
  return jsonb_strip_nulls(jsonb_build_object(
    'name', s.name, 'database', s.database, 'table', s.table_name, 'client', s.client_column, 'time', s.time_column,
    'define', jsonb_build_object('name', name, 'expression', expression)));
end $$;

create or replace procedure audience.define_column(source text, name text, expression text)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_source_task('audience.register', audience.build_column_spec(source, name, expression));
  call tq.wait(process_id);
end $$;

comment on procedure audience.define_column is
  'Defines a computed column of a source from a ClickHouse expression. The expression runs with Muster''s ClickHouse privileges, so '
  'this is for administrators only.';

-- Compiles source and each audience, destination and contact column that depends on it, and returns the errors.
create or replace function audience.list_dependent_errors(source audience.source) returns text[]
language plpgsql stable as $$
declare
  dependent record;
  errors text[] := '{}'::text[];
begin
  for dependent in
    select 'source' as kind, source.name, null::jsonb as definition
    union all
    select 'the contact mark of source', source.name, to_jsonb(c) from audience.source_contacts c where c.source_id = source.id
    union all
    select 'audience', a.name, a.rule from audience.audience a
    where a.id in (select d.audience_id from audience.dependency d where d.kind = 'source' and d.name = source.name)
    union all
    select 'destination', d.name, d.options from audience.destination d where d.options->>'source' = source.name
  loop
    begin
      case dependent.kind
      when 'source' then
        perform audience.compile_source(to_jsonb(source.name), '$', need_clients => source.client_column is not null);
      when 'audience' then
        perform audience.compile_rule(dependent.definition, audience.new_context(null));
      when 'destination' then
        perform audience.compile_destination_selection(dependent.definition);
      else
        perform audience.build_contacts_spec(source.name,
          dependent.definition->>'phone_column', dependent.definition->>'email_column', dependent.definition->>'country', false);
      end case;
    exception when invalid_parameter_value or datatype_mismatch or object_not_in_prerequisite_state then
      errors := errors || format('%s "%s" (%s)', dependent.kind, dependent.name, sqlerrm);
    end;
  end loop;
  return errors;
end $$;

-- Gives a defined column the type of `replacement`, a column of a source's description, or drops it if replacement is null.
-- Raises an error if a dependent would no longer compile. Returns whether the column existed.
create or replace function audience.replace_defined_column(source_name text, column_name text, replacement jsonb) returns boolean
language plpgsql as $$
declare
  source audience.source;
  previous_errors text[];
  new_errors text;
begin
  select s.* into source from audience.source s join audience.source_column c on c.source_id = s.id
  where s.name = source_name and c.name = column_name and c.expression is not null
  for no key update of s;
  if not found then
    return false;
  end if;
  perform audience.lock_definitions();
  lock table audience.destination, audience.source_contacts in share mode;
  previous_errors := audience.list_dependent_errors(source);

  if replacement is null then
    delete from audience.source_column c where c.source_id = source.id and c.name = column_name;
  else
    update audience.source_column c
    set (type, kind, scale, min_value, max_value) = (r.type, r.kind, r.scale, r.min_value, r.max_value)
    from jsonb_populate_record(null::audience.source_column, replacement) r
    where c.source_id = source.id and c.name = column_name;
  end if;

  select string_agg(e, ', ' order by e) into new_errors from unnest(audience.list_dependent_errors(source)) e where e <> all (previous_errors);
  if new_errors is not null then
    raise foreign_key_violation using
      message = format('column "%s" of source "%s" cannot %s: it is used by %s',
        column_name, source_name, coalesce('become ' || (replacement->>'type'), 'be dropped'), new_errors),
      hint = 'Redefine, unmark or drop what uses it first.';
  end if;
  return true;
end $$;

create or replace function audience.drop_column(source text, name text) returns void
language plpgsql security definer as $$
begin
  if not audience.replace_defined_column((audience.find_source(source)).name, name, null) then
    raise undefined_column using
      message = format('source "%s" has no defined column "%s"', source, name),
      hint = 'Only a column made by audience.define_column can be dropped.';
  end if;
end $$;

comment on function audience.drop_column is
  'Drops a column that audience.define_column defined. Fails if an audience or a destination uses it, or if it is a contact column.';
