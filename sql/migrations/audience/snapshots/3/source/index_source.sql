-- The generation is in the key of every piece and cached answer, so none is used again.
create or replace function audience.discard_index(source_id int) returns void
language plpgsql security definer as $$
begin
  update audience.source s set generation = s.generation + 1 where s.id = discard_index.source_id;
  update audience.stored_set s set date_retired = tq.now() where s.source_id = discard_index.source_id and s.date_retired is null;
end $$;

-- What the index of a source holds before anybody asks: who is present, how many
-- rows they have, the sums of money, and a bitmap for each value of the columns
-- that turn out to have few. Integers count as money only where nothing else does.
create or replace function audience.submit_index(source text, rebuild boolean default false, verify boolean default false)
returns bigint
language plpgsql security definer as $$
declare
  indexed constant audience.source := audience.find_source(source);
  context constant audience.context := audience.new_context(null);
  has_money boolean;
  params jsonb;
begin
  if not (select s.use_index from audience.settings s) then
    raise object_not_in_prerequisite_state using
      message = 'the index is turned off', hint = 'update audience.settings set use_index = true';
  end if;
  if rebuild then
    perform audience.discard_index(indexed.id);
  end if;

  has_money := exists (select from audience.source_column c where c.source_id = indexed.id and c.kind in ('decimal', 'float'));
  select jsonb_build_object(
    'zone', context.time_zone,
    'build_type', case when rebuild then 'audience.build_later' end,
    'rows', audience.compile_rows(audience.compile_source(to_jsonb(source), 'source'), '{}', '$', context),
    'sums', jsonb_agg(audience.column_json(c) order by c.position)
      filter (where c.kind in ('decimal', 'float') or (c.kind = 'integer' and not has_money)),
    'values', jsonb_agg(audience.column_json(c) order by c.position) filter (where c.kind in ('integer', 'boolean', 'text')))
  into params
  from audience.source_column c
  where c.source_id = indexed.id and c.name <> indexed.client_column;

  return tq.submit('index', jsonb_build_array(audience.task('index', 'audience.index', params))
    || audience.contact_index_tasks(indexed.id)
    || case when verify then jsonb_build_array(audience.task('verify', 'audience.verify', params, '{index}')) else '[]' end,
    -- Gathers go first, and scan whatever the index does not have yet.
    priority => 50);
end $$;

comment on function audience.submit_index is 'Starts what audience.index waits for, and returns the id of the process.';

create or replace procedure audience.index(source text, rebuild boolean default false, verify boolean default false)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  process_id := audience.submit_index(source, rebuild, verify);
  call tq.wait(process_id, '24 hours');
end $$;

comment on procedure audience.index is
  'Brings a source''s index up to date. rebuild starts over; verify also compares every piece with the table.';
