-- The lock order is the same as for publishing: audience.publication_state, subscriptions, the engine lock. A transaction that locks
-- several subscriptions must lock audience.publication_state first or use SKIP LOCKED.

-- Submits a delivery for a subscription that is behind and has no unfinished process. The caller must have locked the
-- subscription.
create or replace function audience.schedule_delivery(subscription_id int, delay interval default '0') returns void
language plpgsql as $$
begin
  update audience.subscription s
  set attempt = 0, process_id = tq.submit('deliver',
    jsonb_build_array(audience.build_task('deliver', 'audience.deliver', to_jsonb(s.id)) || '{"attempts": 100, "time_limit": "24 hours"}'),
    priority => 50, start_at => tq.now() + delay)
  from audience.destination d, audience.current_version v
  where s.id = subscription_id and d.id = s.destination_id and v.audience_id = s.audience_id and not d.is_paused
    and (s.needs_full or s.version <> v.version or s.acknowledged_set <> v.members_set or s.unacknowledged_set is not null
      or s.content_checked < s.content_requested)
    and not exists (select from tq.process p where p.id = s.process_id and p.date_finished is null);
end $$;

create or replace function audience.deliver_version() returns trigger
language plpgsql as $$
declare
  subscription_id int;
begin
  for subscription_id in select s.id from audience.subscription s where s.audience_id = new.audience_id for no key update loop
    perform audience.schedule_delivery(subscription_id);
  end loop;
  return null;
end $$;

create or replace trigger deliver_version after insert on audience.version
for each row execute function audience.deliver_version();

-- For those of subscription_ids whose destination has the option "columns" or "for", schedules a delivery that compares the
-- exported rows with those last delivered and sends them if they differ. Column values can change without a new version.
create or replace function audience.request_content_check(subscription_ids int[]) returns void
language plpgsql as $$
declare
  ids constant int[] := array(
    select s.id from audience.subscription s
    join audience.destination d on d.id = s.destination_id
    join audience.audience a on a.id = s.audience_id
    where s.id = any (subscription_ids) and d.options ?| '{columns,for}' and a.version > 0);
begin
  if ids <> '{}' then
    perform from audience.publication_state for no key update;
    update audience.subscription s set content_requested = s.content_requested + 1, suppression_version = audience.suppression_version()
    where s.id = any (ids);
    perform audience.schedule_delivery(id) from unnest(ids) id;
  end if;
end $$;

-- Retries the deliveries whose process ended without audience.end_delivery or audience.fail_delivery:
-- it was cancelled or timed out, or a parent task failed.
create or replace function audience.retry_interrupted_deliveries() returns void
language plpgsql as $$
declare
  interrupted record;
begin
  for interrupted in
    select s.id, s.failures, p.status <> 'CANCELLED' as has_failed, p.error
    from audience.subscription s join tq.process p on p.id = s.process_id
    where p.date_finished is not null for no key update of s skip locked
  loop
    update audience.subscription s
    set process_id = null, failures = s.failures + interrupted.has_failed::int,
      error = case when interrupted.has_failed then interrupted.error else s.error end
    where s.id = interrupted.id;
    perform audience.schedule_delivery(interrupted.id,
      case when interrupted.has_failed then audience.compute_delivery_backoff(interrupted.failures + 1) else '0' end);
  end loop;
end $$;

-- Schedules every subscription that is behind and has no process, and deletes feed pages that were not read within 10 minutes.
create or replace function audience.maintain_deliveries() returns void
language plpgsql security definer as $$
declare
  subscription_id int;
begin
  perform audience.retry_interrupted_deliveries();
  for subscription_id in select s.id from audience.subscription s for no key update skip locked loop
    perform audience.schedule_delivery(subscription_id);
  end loop;
  delete from audience.feed_page p where p.date_created < now() - interval '10 minutes';
end $$;

select tq.schedule('audience.tend_deliveries', '47 * * * *', 'clean_up',
  jsonb_build_array(audience.build_task('tend', 'audience.tend_deliveries', '{}')), priority => 100);
