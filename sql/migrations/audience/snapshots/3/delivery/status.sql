create or replace view audience.delivery_status as
select d.name as destination, a.name as audience,
  case
    when d.disabled_reason is not null then 'disabled'
    when d.is_paused then 'paused'
    when coalesce(failed.error, s.error) is not null then 'failing'
    when s.version < a.version or (s.needs_full and a.version > 0) or s.content_checked < s.content_requested then 'behind'
    else 'current'
  end as status,
  s.version as delivered_version, a.version as latest_version,
  case when s.version = a.version then interval '0' else tq.now() - (
    select min(v.date_published) from audience.version v where v.audience_id = a.id and v.version > s.version) end as lag,
  s.date_delivered, s.failures, coalesce(d.disabled_reason, failed.error, s.error) as error, s.process_id,
  (select p.start_at from tq.process p where p.id = s.process_id and p.status = 'NEW') as date_next_try
from audience.subscription s
join audience.destination d on d.id = s.destination_id
join audience.audience a on a.id = s.audience_id
left join tq.process failed on failed.id = s.process_id and failed.status in ('FAILED', 'TIMEOUT');

comment on view audience.delivery_status is 'One row per subscription: its status, delivered and latest versions, lag and last error.';
comment on column audience.delivery_status.status is 'current, behind, failing, paused, or disabled after a webhook''s 410.';
comment on column audience.delivery_status.lag is 'The age of the oldest version that has not been delivered.';

create or replace view audience.destination_summary as
select d.name,
  case
    when not has_table_privilege('audience.destination', 'select') then d.kind
    when d.kind = 'webhook' then regexp_replace(d.target, '[?].*', '?...')
    else d.target
  end as target
from audience.destination d;

comment on view audience.destination_summary is
  'The destinations. A URL may contain a secret, so readers and submitters see only the destination''s kind, and a webhook''s query '
  'string is always hidden.';

create or replace function audience.is_delivered(up_to bigint) returns boolean
language plpgsql stable security definer as $$
begin
  return not exists (
    select from audience.subscription s join audience.current_version v using (audience_id)
    -- A subscription with no delivery yet has no clients to remove.
    where s.position < least(up_to, v.position) and (s.acknowledged_set is not null or s.unacknowledged_set is not null));
end $$;

comment on function audience.is_delivered is
  'Returns whether all destinations, including paused ones, have received the versions up to the feed position up_to.';
