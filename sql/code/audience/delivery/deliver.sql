-- A delivery calls open_delivery, begin_delivery, and then end_delivery or fail_delivery. Each is fenced: it changes nothing
-- unless the subscription still has the caller's process_id and attempt.

-- Returns the destination, the state last delivered to it and the audience's latest version, or null if the attempt is stale.
create or replace function audience.open_delivery(subscription_id int, process_id bigint, attempt int) returns jsonb
language plpgsql security definer as $$
declare
  opened audience.subscription;
begin
  update audience.subscription s set attempt = open_delivery.attempt
  where s.id = subscription_id and s.process_id = open_delivery.process_id and s.attempt <= open_delivery.attempt
  returning * into opened;
  return (
    select jsonb_build_object(
      'kind', d.kind, 'target', d.target, 'options', d.options, 'latest', to_jsonb(v) - 'rule',
      'version', opened.version, 'held_set', opened.acknowledged_set, 'doubtful_set', opened.unacknowledged_set, 'needs_full', opened.needs_full,
      'content_digest', opened.content_digest, 'content_requested', opened.content_requested, 'content_checked', opened.content_checked)
    from audience.destination d, audience.current_version v
    where d.id = opened.destination_id and v.audience_id = opened.audience_id);
end $$;

-- Durably records the clients that the delivery is about to change, before anything is sent. After a crash, the next delivery
-- repeats them, so the destination converges even if another version is published first.
create or replace function audience.begin_delivery(
  subscription_id int, process_id bigint, attempt int, unacknowledged_set uuid, fingerprint text
) returns table (key text, delivery bigint, batches_sent int)
language plpgsql security definer as $$
begin
  perform audience.flush_commit();
  return query
  update audience.subscription s
  set unacknowledged_set = begin_delivery.unacknowledged_set, fingerprint = begin_delivery.fingerprint, content_digest = null,
    delivery = case when s.fingerprint = begin_delivery.fingerprint then s.delivery else nextval('audience.delivery_seq') end,
    batches_sent = case when s.fingerprint = begin_delivery.fingerprint then s.batches_sent else 0 end
  where (s.id, s.process_id, s.attempt) = (subscription_id, begin_delivery.process_id, begin_delivery.attempt)
  returning (select left(md5(t.installation::text), 8) from audience.settings t) || '-' || s.delivery, s.delivery, s.batches_sent;
end $$;

-- Records a successful delivery, and schedules the next one if the subscription is still behind.
create or replace function audience.end_delivery(
  subscription_id int, process_id bigint, attempt int, version int, version_position bigint, acknowledged_set uuid,
  content_checked bigint, content_digest text
) returns void
language plpgsql security definer as $$
declare
  delivered audience.subscription;
begin
  update audience.subscription s
  set version = end_delivery.version, position = version_position, acknowledged_set = end_delivery.acknowledged_set,
    content_checked = end_delivery.content_checked, content_digest = end_delivery.content_digest,
    date_delivered = case when s.fingerprint is null then s.date_delivered else tq.now() end,
    unacknowledged_set = null, needs_full = false, process_id = null, fingerprint = null, failures = 0, error = null
  where (s.id, s.process_id, s.attempt) = (subscription_id, end_delivery.process_id, end_delivery.attempt)
  returning * into delivered;
  if found then
    -- Without a newer version or content request, it is behind only if suppressed clients were omitted. Their exit will be
    -- published shortly.
    perform audience.schedule_delivery(subscription_id,
      case when a.version = delivered.version and delivered.content_checked = delivered.content_requested then '5 seconds' else interval '0' end)
    from audience.audience a where a.id = delivered.audience_id;
  end if;
end $$;

-- Returns the retry delay, which doubles from 1 second to 5 minutes, with up to 25% jitter.
create or replace function audience.compute_delivery_backoff(failures int) returns interval
language sql
return least(interval '1 second' * 2 ^ least(failures - 1, 10), '5 minutes') * (1 - random() / 4);

-- Records a failed delivery and schedules a retry, no earlier than retry_after. If is_gone, it disables the destination instead.
create or replace function audience.fail_delivery(
  subscription_id int, process_id bigint, attempt int, error text, retry_after interval, batches_sent int, unacknowledged_set uuid, is_gone boolean
) returns void
language plpgsql security definer as $$
declare
  failed audience.subscription;
begin
  if is_gone then
    perform from audience.publication_state for no key update;
  end if;
  update audience.subscription s
  set process_id = null, failures = s.failures + 1, error = fail_delivery.error, unacknowledged_set = fail_delivery.unacknowledged_set,
    batches_sent = greatest(s.batches_sent, fail_delivery.batches_sent)
  where (s.id, s.process_id, s.attempt) = (subscription_id, fail_delivery.process_id, fail_delivery.attempt)
  returning * into failed;
  if found and is_gone then
    perform audience.pause_destination(d.name) from audience.destination d where d.id = failed.destination_id;
    update audience.destination d set disabled_reason = fail_delivery.error || ', so the destination is disabled until it is resumed'
    where d.id = failed.destination_id;
  elsif found then
    perform audience.schedule_delivery(subscription_id, greatest(audience.compute_delivery_backoff(failed.failures), retry_after));
  end if;
end $$;

-- Submits a gather of the currently suppressed clients and returns its process id, or null if nothing is suppressed.
create or replace function audience.gather_suppressed() returns bigint
language plpgsql security definer as $$
declare
  context constant audience.context := audience.new_context(null);
  root constant jsonb := audience.compile_suppression(context);
begin
  return case when root is not null then tq.submit('gather', audience.build_gather_tasks(jsonb_build_object(
    'zone', context.time_zone, 'use_index', (select s.use_index from audience.settings s), 'root', root, 'keep', true))) end;
end $$;
