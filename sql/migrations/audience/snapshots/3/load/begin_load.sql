-- The states of a row of audience.pending_load. Each change is made under audience.lock_load.
--
--   begin_load -> staging -> begin_load_publication -> publishing -> record_load -> finished -> end_load
--                                                      publishing -> begin_load_rollback -> rolling_back -> finish_load_rollback -> finished
--
-- After an interruption, audience.decide_load_recovery returns the next action.

-- Runners look for interrupted loads each minute, for as long as any load is pending.
create or replace function audience.schedule_load_recovery() returns void
language plpgsql as $$
begin
  -- Serializes a load that begins with another that ends.
  perform pg_advisory_xact_lock('audience.pending_load'::regclass::oid::int, 0);
  if not exists (select from audience.pending_load) then
    perform tq.unschedule('audience.recover_loads');
  elsif not exists (select from tq.schedule s where s.name = 'audience.recover_loads') then
    perform tq.schedule('audience.recover_loads', '* * * * *', 'clean_up',
      jsonb_build_array(audience.build_task('recover_loads', 'audience.recover_loads', '{}')));
  end if;
end $$;

select audience.schedule_load_recovery();

create or replace function audience.begin_load(source_name text) returns void
language plpgsql security definer as $$
begin
  -- A row exists only if a rollback has failed. It stays until this load, a replacement, is published.
  insert into audience.pending_load (source_name, state) values (begin_load.source_name, 'staging') on conflict do nothing;
  perform audience.schedule_load_recovery();
end $$;

comment on function audience.begin_load is 'Internal. Records a pending load, before its staging table is created.';

-- Call it in the transaction that has registered the staging table as the source. previous_errors is the result of
-- audience.list_dependent_errors before that registration.
create or replace function audience.check_load_replacement(
  source_name text, file_row_count bigint, table_row_count bigint, previous_errors text[]
) returns void
language plpgsql security definer as $$
declare
  new_errors text;
begin
  if file_row_count = 0 and table_row_count > 0 then
    raise data_exception using
      message = format('the file has no rows, so --replace would empty source "%s" (row count %s): add --force to allow that',
        source_name, table_row_count);
  end if;

  select string_agg(e, ', ' order by e) into new_errors
  from audience.source s, unnest(audience.list_dependent_errors(s)) e
  where s.name = check_load_replacement.source_name and e <> all (previous_errors);
  if new_errors is not null then
    raise foreign_key_violation using
      message = format('--replace would remove or change a column of source "%s" that is used by %s: add --force to allow that',
        source_name, new_errors);
  end if;
end $$;

comment on function audience.check_load_replacement is
  'Internal. Refuses a replacement that would empty a source, or break an audience, a destination or a contact mark.';

create or replace function audience.begin_load_publication(
  source_name text, digest bytea, file_name text, row_count bigint, replaces boolean, client_column text, time_column text,
  email_case text, copied_row_count bigint, staging_uuid uuid, staging_row_count bigint,
  table_uuid uuid, table_row_count bigint, last_block bigint, backup_row_count bigint
) returns audience.load_method
language plpgsql security definer as $$
#variable_conflict use_variable
declare
  method constant audience.load_method :=
    (case when table_uuid is null then 'rename' when last_block is null then 'exchange' else 'attach' end)::audience.load_method;
begin
  if staging_row_count is distinct from copied_row_count + row_count then
    raise data_exception using
      message = format('nothing was loaded: the staging table has %s rows, expected %s earlier rows and %s from the file',
        staging_row_count, copied_row_count, row_count),
      hint = 'Check the limits in the profile of the ClickHouse user, then load the file again.';
  end if;

  update audience.pending_load p
  set state = 'publishing', digest = digest, file_name = file_name, row_count = row_count, replaces = replaces,
    client_column = client_column, time_column = time_column, email_case = email_case,
    table_uuid = case method when 'attach' then table_uuid else staging_uuid end,
    table_rows = staging_row_count + case method when 'attach' then table_row_count else 0 end,
    last_block = last_block, backup_row_count = backup_row_count
  where p.source_name = source_name;
  if not found then
    raise object_not_in_prerequisite_state using message = format('source "%s" has no pending load', source_name);
  end if;
  -- ClickHouse is about to act on this row, so it must survive a crash.
  perform audience.flush_commit();
  return method;
end $$;

comment on function audience.begin_load_publication is
  'Internal. Checks that the staged row count is correct, stores the outcome to expect, and returns how to publish the rows.';
