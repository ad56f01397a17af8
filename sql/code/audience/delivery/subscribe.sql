create or replace function audience.subscribe(destination text, audience text) returns void
language plpgsql security definer as $$
declare
  subscribed constant audience.audience := audience.find_audience(audience);
  locked_destination audience.destination;
  subscription_id int;
begin
  perform from audience.audience a where a.id = subscribed.id for key share; -- follows the lock order of publishing
  locked_destination := audience.lock_destination(destination);
  insert into audience.subscription (destination_id, audience_id) values (locked_destination.id, subscribed.id)
  on conflict do nothing returning id into subscription_id;
  perform audience.schedule_delivery(subscription_id);
end $$;

comment on function audience.subscribe is
  'Subscribes a destination to an audience. It receives all members first, then the changes of each version.';

create or replace function audience.unsubscribe(destination text, audience text) returns void
language plpgsql security definer as $$
declare
  subscription_ids constant int[] := audience.stop_deliveries(destination, (audience.find_audience(audience)).name);
begin
  delete from audience.subscription s where s.id = any (subscription_ids);
end $$;

comment on function audience.unsubscribe is 'Removes a subscription. Data already delivered is not deleted.';

create or replace function audience.resend(destination text, audience text default null) returns void
language plpgsql security definer as $$
declare
  subscription_ids constant int[] := audience.stop_deliveries(destination, audience);
begin
  update audience.subscription s set needs_full = true, fingerprint = null where s.id = any (subscription_ids);
  perform audience.schedule_delivery(id) from unnest(subscription_ids) id;
end $$;

comment on function audience.resend is
  'Delivers all members of an audience to a destination again. If audience is null, it does so for every subscribed audience.';

-- Returns the quoted names of the destinations subscribed to an audience, for an error message, or null if there are none.
create or replace function audience.list_subscribers(audience_id int) returns text
language sql stable
return (
  select string_agg('"' || d.name || '"', ', ' order by d.name)
  from audience.subscription s join audience.destination d on d.id = s.destination_id where s.audience_id = list_subscribers.audience_id);

create or replace function audience.reject_removal_with_subscribers() returns trigger
language plpgsql as $$
declare
  names constant text := audience.list_subscribers(old.id);
begin
  if names is not null then
    raise dependent_objects_still_exist using
      message = format('audience "%s" is delivered to %s', old.name, names), hint = 'Unsubscribe first.';
  end if;
  return old;
end $$;

create or replace trigger reject_removal_with_subscribers before delete on audience.audience
for each row execute function audience.reject_removal_with_subscribers();
