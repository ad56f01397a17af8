-- Allocates the id of a batch that is about to be written. The batch belongs to no list until it is committed.
create or replace function audience.begin_batch() returns bigint
language plpgsql security definer as $$
declare
  batch_id bigint;
begin
  perform audience.flush_commit();
  insert into audience.list_batch (date_changed) values (tq.now()) returning id into batch_id;
  return batch_id;
end $$;

-- Attaches `batches`, which are durable in ClickHouse, to a list and detaches old_ids. Returns the ids of the attached batches.
create or replace function audience.swap_batches(list_id int, batches jsonb, old_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  new_ids bigint[];
begin
  update audience.list_batch b set list_id = null, date_changed = tq.now() where b.id = any (old_ids);
  with attached as (
    update audience.list_batch b
    set list_id = swap_batches.list_id, entries = n.entries, stored = n.stored, kinds = n.kinds, date_changed = tq.now()
    from jsonb_populate_recordset(null::audience.list_batch, batches) n
    where b.id = n.id
    returning b.id
  )
  select array(select a.id from attached a) into new_ids;
  if cardinality(new_ids) < jsonb_array_length(batches) then
    raise object_not_in_prerequisite_state using
      message = 'the list''s batches expired before they were committed, since writing them took longer than keep_results', hint = 'Upload the list again.';
  end if;
  return new_ids;
end $$;

-- Raises an error if an audience uses a list that is about to be emptied. An empty file is usually a failed export.
create or replace function audience.check_list_unused(name text, entry_count bigint) returns void
language plpgsql stable as $$
declare
  audience_names constant text := (
    select string_agg(distinct format('"%s"', a.name), ', ')
    from audience.dependency d join audience.audience a on a.id = d.audience_id
    where d.kind = 'list' and d.name = check_list_unused.name);
begin
  if audience_names is not null then
    raise check_violation using
      message = format('list "%s" is used by audience %s, and its %s entries would be replaced with none', name, audience_names, entry_count),
      hint = 'To proceed anyway, add --force, or force => true in SQL.';
  end if;
end $$;

-- Replaces or extends a list with `batches`, and submits the process that counts the new rows that match a client. `ends` has the
-- end offset of each group of rows that is counted separately.
create or replace function audience.commit_list(
  name text, batches jsonb, ends bigint[], replaces boolean, suppress boolean, force boolean
) returns bigint
language plpgsql security definer as $$
declare
  max_entries constant bigint := 100000000;
  new_entry_count constant bigint := (select coalesce(sum((b->'entries')::bigint), 0) from jsonb_array_elements(batches) b);
  context constant audience.context := audience.new_context(null);
  list audience.list;
  current_entry_count bigint;
  old_ids bigint[];
  new_ids bigint[];
  node jsonb;
  plan jsonb;
begin
  if coalesce(name, '') !~ '^[^[:cntrl:]]{1,200}$' then
    raise invalid_parameter_value using
      message = 'a list''s name must be 1 to 200 characters on one line', hint = 'Rules refer to the list by this name.';
  elsif replaces then
    insert into audience.list (name, date_created) values (commit_list.name, tq.now()) on conflict do nothing;
  end if;
  perform audience.flush_commit();
  list := audience.lock_list(name);
  select sum(b.entries), array_agg(b.id) filter (where replaces) into current_entry_count, old_ids from audience.list_batch b where b.list_id = list.id;

  if replaces and list.is_suppression and new_entry_count * 2 < current_entry_count and force is not true then
    perform audience.raise_unsuppress_error(name, format('replacing its %s entries with %s', current_entry_count, new_entry_count));
  elsif replaces and new_entry_count = 0 and current_entry_count > 0 and force is not true then
    perform audience.check_list_unused(name, current_entry_count);
  elsif not replaces and current_entry_count + new_entry_count > max_entries then
    raise invalid_parameter_value using
      message = format('a list holds at most %s entries', max_entries), hint = 'Start another list.';
  end if;

  new_ids := audience.swap_batches(list.id, batches, old_ids);
  node := audience.compile_batches(name, new_ids, 'list');
  update audience.list l set version = l.version + 1, is_suppression = l.is_suppression or suppress, date_changed = tq.now()
  where l.id = list.id;
  if list.is_suppression or suppress then
    perform audience.record_suppression_change();
  end if;

  plan := audience.compile_plan(node, context, suppress => false) || jsonb_build_object('ends', ends);
  if not node @? '$.list.batches[*].stored.id' then
    plan := plan - 'everybody';
  end if;
  return audience.submit_analysis('tally', plan);
end $$;

-- Returns the match counts that the process of audience.commit_list computed for the group of rows that receipt identifies.
create or replace function audience.get_list_report(
  receipt jsonb, out rows bigint, out matched bigint, out unmatched bigint, out invalid bigint, out first_invalid text
)
language plpgsql stable security definer as $$
begin
  rows := (receipt->'rows')::bigint;
  invalid := (receipt->'invalid')::bigint;
  first_invalid := receipt->>'first_invalid';
  matched := (tq.result((receipt->'process_id')::bigint, 'tally')->(receipt->'run')::int)::bigint;
  unmatched := rows - invalid - matched;
end $$;
