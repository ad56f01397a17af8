-- An exchange is atomic, and changes the table's UUID. An attachment is atomic for readers, but its parts reach the
-- disk one by one, so a crash of ClickHouse can keep some. They have block numbers after the row's last_block.
create or replace function audience.decide_load_recovery(source_name text, table_uuid uuid, table_row_count bigint, last_block bigint)
returns audience.load_recovery
language sql stable
return (
  select case
    when p.state in ('staging', 'finished') or (p.table_uuid = decide_load_recovery.table_uuid) is not true then 'clean_up'
    when p.state = 'rolling_back' then 'roll_back'
    when p.last_block is null or table_row_count >= p.table_rows then 'record'
    when decide_load_recovery.last_block > p.last_block then 'roll_back'
    else 'clean_up'
  end::audience.load_recovery
  from audience.pending_load p where p.source_name = decide_load_recovery.source_name);

comment on function audience.decide_load_recovery is
  'Internal. Returns the recovery action for a pending load, given the current state of the table, or null if no load is pending.';

create or replace function audience.list_pending_attachments() returns setof text
language sql stable security definer
begin atomic
  select p.source_name from audience.pending_load p where p.state in ('publishing', 'rolling_back') and p.last_block is not null;
end;

comment on function audience.list_pending_attachments is
  'Internal. Returns the sources whose table may contain a partially attached file.';

create or replace function audience.begin_load_rollback(source_name text, out last_block bigint, out backup_row_count bigint)
language plpgsql security definer as $$
begin
  update audience.pending_load p set state = 'rolling_back' where p.source_name = begin_load_rollback.source_name
  returning p.last_block, p.backup_row_count into strict last_block, backup_row_count;
  perform audience.flush_commit();
end $$;

comment on function audience.begin_load_rollback is
  'Internal. Durably records the decision to remove the parts that an append has attached.';

create or replace function audience.finish_load_rollback(source_name text, table_row_count bigint) returns boolean
language plpgsql security definer as $$
begin
  -- An erasure may have deleted rows meanwhile.
  update audience.pending_load p set state = 'finished'
  where p.source_name = finish_load_rollback.source_name and table_row_count <= p.table_rows - p.row_count;
  if not found then
    return false;
  end if;
  -- The backup is about to be dropped, after which the rollback cannot be repeated.
  perform audience.flush_commit();
  return true;
end $$;

comment on function audience.finish_load_rollback is
  'Internal. Finishes a rollback. Returns false if rows of the file remain in the table.';
