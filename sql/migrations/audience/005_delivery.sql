-- Destinations, what each has been sent, and the pages that SQL readers of the feed ask for.

create table audience.destination (
  id int generated always as identity primary key,
  name text not null unique,
  kind text not null,
  target text not null,
  options jsonb not null,
  is_paused boolean not null default false,
  date_created timestamptz not null default now(),
  constraint name_is_short check (length(name) between 1 and 200),
  constraint kind_is_known check (kind in ('folder', 's3', 'kafka', 'webhook'))
);

comment on table audience.destination is 'Where audiences are delivered. Only the administrator makes one, with audience.add_destination.';
comment on column audience.destination.options is 'Credentials appear only as the names of the runner''s environment variables.';

create sequence audience.delivery_seq;

create table audience.subscription (
  id int generated always as identity primary key,
  destination_id int not null references audience.destination on delete cascade,
  audience_id int not null references audience.audience,

  version int not null default 0,
  position bigint not null default 0,
  held_set uuid,
  doubtful_set uuid,
  needs_full boolean not null default true,
  date_delivered timestamptz,

  process_id bigint,
  attempt int not null default 0,
  delivery bigint,
  fingerprint text,
  batches_sent int not null default 0,
  failures int not null default 0,
  error text,
  unique (audience_id, destination_id)
) with (fillfactor = 50);

comment on table audience.subscription is 'An audience that a destination gets. audience.delivery_status shows how far each is.';
comment on column audience.subscription.version is 'The last version that was delivered whole, or 0.';
comment on column audience.subscription.held_set is 'Whom the destination then held: that version, less any who had just been suppressed.';
comment on column audience.subscription.doubtful_set is
  'The clients of whom an unfinished delivery may have told it otherwise. The next delivery states each of them again.';
comment on column audience.subscription.process_id is 'The one process that may deliver. With attempt it fences off all others.';
comment on column audience.subscription.delivery is 'The number of the latest delivery that was begun.';
comment on column audience.subscription.fingerprint is 'The digest of an unfinished delivery. A retry with the same one keeps its number.';

create unlogged table audience.feed_page (
  process_id bigint primary key,
  ids text[] not null,
  next bigint,
  date_created timestamptz not null default now()
);

comment on table audience.feed_page is 'Ids on their way to a caller of audience.feed_ids. A task''s result would keep them for weeks.';
