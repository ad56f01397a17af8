-- Redelivery of changed column values, and destinations that their endpoint has disabled.

alter table audience.destination add column disabled_reason text;

comment on column audience.destination.disabled_reason is
  'Why Muster paused the destination, such as a webhook''s 410. audience.resume_destination clears it.';

alter table audience.subscription
  add column content_digest text,
  add column content_requested bigint not null default 0,
  add column content_checked bigint not null default 0,
  add column suppression_version bigint not null default 0;

comment on column audience.subscription.content_digest is
  'With the option columns or for, the digest of the rows that the destination has. Null if that is unknown.';
comment on column audience.subscription.content_requested is 'Counts the requests to compare the current rows with content_digest.';
comment on column audience.subscription.content_checked is 'The value of content_requested when the last completed delivery was opened.';
comment on column audience.subscription.suppression_version is 'The value of audience.suppression_version at the last of those requests.';

drop function if exists audience.end_delivery(int, bigint, int, int, bigint, uuid);
drop function if exists audience.fail_delivery(int, bigint, int, text, interval, int, uuid);
