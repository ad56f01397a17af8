-- Submits the task graph hide -> prepare -> suppress -> purge. If the erasure is not due when purge runs, another purge is
-- scheduled. Each purge processes all due erasures.
create or replace function audience.start_erasure(erasure_id bigint) returns void
language plpgsql as $$
declare
  started_process_id constant bigint := tq.submit('erase',
    jsonb_set(audience.build_suppression_tasks(), '{0,after}', '["hide"]')
      || audience.build_task('hide', 'audience.hide', to_jsonb(erasure_id))
      || audience.build_task('purge', 'audience.purge', to_jsonb(erasure_id), '{suppress}'), priority => -10);
begin
  update audience.erasure e set process_id = started_process_id where e.id = erasure_id;
end $$;

create or replace function audience.submit_erasure(client_ids text[]) returns bigint
language plpgsql security definer as $$
declare
  max_clients constant int := 10000;
  erasure_id bigint;
begin
  if (cardinality(client_ids) between 1 and max_clients) is not true or exists (select from unnest(client_ids) i where coalesce(i, '') = '') then
    raise invalid_parameter_value using
      message = format('an erasure takes 1 to %s client ids, none of them empty', max_clients), hint = 'For example: ''{17850,13047}''.';
  end if;
  insert into audience.erasure (client_ids, clients, date_requested)
  select array_agg(distinct i), count(distinct i), tq.now() from unnest(client_ids) i
  returning id into erasure_id;
  perform audience.start_erasure(erasure_id);
  return erasure_id;
end $$;

comment on function audience.submit_erasure is
  'Starts the erasure of 1 to 10,000 clients without waiting. Returns the id of its row in audience.erasure.';

-- Waits until an erasure is complete. Raises TQ004 if it is a minute overdue because a destination has not received the exits.
create or replace procedure audience.await_erasure(erasure_id bigint)
language plpgsql as $$
declare
  erasure audience.erasure;
begin
  loop
    select * into strict erasure from audience.erasure e where e.id = erasure_id;
    exit when erasure.date_erased is not null;
    if erasure.date_due + interval '1 minute' < tq.now() and not audience.is_delivered(erasure.position) then
      raise sqlstate 'TQ004' using
        message = 'the clients are excluded from every result, but their exit has not been delivered to a destination',
        hint = 'The erasure completes automatically after that delivery. audience.delivery_status shows the destination.';
    end if;
    call tq.wait(erasure.process_id, '24 hours');
  end loop;
end $$;

create or replace procedure audience.erase(client_ids text[])
language plpgsql as $$
declare
  erasure_id bigint;
begin
  call tq.use_read_committed();
  erasure_id := audience.submit_erasure(client_ids);
  call audience.await_erasure(erasure_id);
end $$;

comment on procedure audience.erase is
  'Erases clients: publishes their exit from every audience, deletes their ids and contacts from everything that Muster stores, and '
  'suppresses them permanently.';

-- Restarts each incomplete erasure whose process has ended.
create or replace function audience.resume_erasures() returns void
language plpgsql security definer as $$
begin
  perform audience.start_erasure(e.id) from audience.erasure e
  where e.date_erased is null and not exists (select from tq.process p where p.id = e.process_id and p.date_finished is null);
end $$;
