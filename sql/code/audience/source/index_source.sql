-- Invalidates a source's segments and cached results by incrementing its generation, which is part of their keys.
create or replace function audience.discard_index(source_id int) returns void
language plpgsql security definer as $$
begin
  update audience.source s set generation = s.generation + 1 where s.id = discard_index.source_id;
  update audience.stored_set s set date_retired = tq.now() where s.source_id = discard_index.source_id and s.date_retired is null;
end $$;

create or replace function audience.submit_index(source text, rebuild boolean default false, verify boolean default false)
returns bigint
language plpgsql security definer as $$
declare
  indexed constant audience.source := audience.find_source(source);
  params jsonb;
begin
  if not (select s.use_index from audience.settings s) then
    raise object_not_in_prerequisite_state using
      message = 'the index is turned off', hint = 'update audience.settings set use_index = true';
  end if;
  if rebuild then
    perform audience.discard_index(indexed.id);
  end if;

  params := jsonb_build_object('rows', jsonb_build_object('source', audience.compile_source(to_jsonb(source), 'source')));

  return tq.submit('index', jsonb_build_array(audience.build_task('index', 'audience.index', params))
    || audience.build_contact_index_tasks(indexed.id)
    || case when verify then jsonb_build_array(audience.build_task('verify', 'audience.verify', params, '{index}')) else '[]' end,
    -- Gathers have higher priority, and scan the parts that are not indexed yet.
    priority => 50);
end $$;

comment on function audience.submit_index is 'Submits the process of audience.index without waiting, and returns its id.';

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
  'Brings a source''s index up to date. rebuild discards the existing index first; verify also compares every segment with the table.';
