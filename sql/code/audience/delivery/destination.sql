-- A destination writes to an arbitrary target and reads the runner's environment variables. The functions that manage
-- destinations are therefore security invoker, which restricts them to the administrator.

create or replace function audience.lock_destination(name text) returns audience.destination
language plpgsql as $$
declare
  locked_destination audience.destination;
begin
  perform from audience.publication_state for no key update;
  select * into locked_destination from audience.destination d where d.name = lock_destination.name;
  if not found then
    raise undefined_object using message = format('unknown destination "%s"', name), hint = 'audience.destination lists the destinations.';
  end if;
  return locked_destination;
end $$;

-- Cancels the running deliveries to destination, only those of audience if that is not null. Returns the subscription ids.
create or replace function audience.stop_deliveries(destination text, audience text) returns int[]
language plpgsql as $$
declare
  locked_destination constant audience.destination := audience.lock_destination(destination);
  audience_filter_id constant int := case when audience is not null then (audience.find_audience(audience)).id end;
  subscription_ids constant int[] := array(
    select s.id from audience.subscription s
    where s.destination_id = locked_destination.id and (audience_filter_id is null or s.audience_id = audience_filter_id) for no key update);
begin
  if subscription_ids = '{}' and audience_filter_id is not null then
    raise undefined_object using
      message = format('destination "%s" does not get audience "%s"', destination, audience), hint = 'audience.delivery_status lists its subscriptions.';
  end if;
  perform tq.cancel(p.id) from audience.subscription s join tq.process p on p.id = s.process_id where s.id = any (subscription_ids) and p.date_finished is null;
  update audience.subscription s set process_id = null where s.id = any (subscription_ids);
  return subscription_ids;
end $$;

create or replace function audience.add_destination(name text, target text, options jsonb default '{}') returns void
language plpgsql as $$
declare
  kind constant text := audience.check_destination(target, options);
  previous audience.destination;
begin
  perform from audience.publication_state for no key update;
  select * into previous from audience.destination d where d.name = add_destination.name;
  insert into audience.destination as d (name, kind, target, options) values (name, kind, target, options)
  on conflict on constraint destination_name_key do update set options = excluded.options
  -- The delivery state would be invalid for a different target or content.
  where (d.target, d.options->'files', d.options->'for', d.options->'columns')
    is not distinct from (excluded.target, excluded.options->'files', excluded.options->'for', excluded.options->'columns');
  if not found then
    raise duplicate_object using
      message = format('destination "%s" exists, with another target or other content', name), hint = 'Remove it first, or choose another name.';
  end if;
  if (previous.options->'source', previous.options->'format') is distinct from (options->'source', options->'format') then
    perform audience.request_content_check(array(select s.id from audience.subscription s where s.destination_id = previous.id));
  end if;
end $$;

comment on function audience.add_destination is
  'Creates a destination or replaces its options. audience.destination_option lists the valid options.';

create or replace function audience.remove_destination(name text) returns void
language plpgsql as $$
begin
  perform audience.stop_deliveries(name, null);
  delete from audience.destination d where d.name = remove_destination.name;
end $$;

comment on function audience.remove_destination is 'Removes a destination and its subscriptions. Data already delivered is not deleted.';

create or replace function audience.pause_destination(name text) returns void
language plpgsql as $$
begin
  perform audience.stop_deliveries(name, null);
  update audience.destination d set is_paused = true where d.name = pause_destination.name;
end $$;

comment on function audience.pause_destination is 'Stops deliveries to a destination until audience.resume_destination is called.';

create or replace function audience.resume_destination(name text) returns void
language plpgsql as $$
declare
  subscription_ids constant int[] := audience.stop_deliveries(name, null);
begin
  update audience.destination d set is_paused = false, disabled_reason = null where d.name = resume_destination.name;
  perform audience.schedule_delivery(id) from unnest(subscription_ids) id;
end $$;

comment on function audience.resume_destination is
  'Resumes a paused or disabled destination and starts its pending deliveries immediately, skipping any retry delay.';
