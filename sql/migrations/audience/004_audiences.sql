-- Audiences, their versions, and what keeps them fresh.

alter table audience.settings
  add keep_versions interval not null default '30 days' check (keep_versions >= '0'),
  add night_starts time not null default '22:00',
  add night_ends time not null default '06:00',
  add activation_lead interval not null default '6 hours' check (activation_lead > '0'),
  add activation_max_age interval not null default '12 hours' check (activation_max_age >= '0'),
  add warm_up_conditions int not null default 50 check (warm_up_conditions >= 0);

comment on column audience.settings.keep_versions is 'How long a version is kept once another has replaced it.';
comment on column audience.settings.night_starts is 'When the night window opens, in time_zone. Equal to night_ends, it is always open.';
comment on column audience.settings.night_ends is 'When the night window closes.';
comment on column audience.settings.activation_lead is 'How long before an offer starts its audience is refreshed.';
comment on column audience.settings.activation_max_age is 'An audience younger than this is not refreshed for an offer.';
comment on column audience.settings.warm_up_conditions is 'How many of the most asked conditions are computed at 02:00. 0 turns that off.';

insert into tq.queue (name, max_running) values ('prepare', 2), ('publish', 12) on conflict do nothing;
insert into tq.process_limit (type, max_running) values ('refresh', 14), ('suppress', 1), ('warm_up', 2) on conflict do nothing;
insert into tq.process_limit (type, max_running, max_backlog) values ('tend', 1, 2) on conflict do nothing;

-- Orders the moments at which refreshes look at the data.
create sequence audience.ticket_seq;

create table audience.audience (
  id int generated always as identity primary key,
  name text not null unique,
  rule jsonb not null,
  description text,
  cron text,
  max_age interval,
  min_change numeric,
  guard boolean not null default true,
  max_change numeric not null default 0.3,
  version int not null default 0,
  date_created timestamptz not null,
  date_defined timestamptz not null,
  date_refreshed timestamptz,
  date_cron timestamptz,
  background_process_id bigint,
  last_process_id bigint,
  last_as_of date,
  seen_from bigint not null default 0,
  seen_until bigint not null default 0,
  inputs text,
  constraint name_is_short check (length(name) between 1 and 200),
  constraint max_age_is_a_minute_or_more check (max_age >= '1 minute'),
  constraint min_change_is_a_share check (min_change between 0 and 1),
  constraint max_change_is_positive check (max_change > 0),
  constraint cron_has_a_next_firing check ((cron is null) = (date_cron is null))
) with (fillfactor = 70);

comment on table audience.audience is 'A named rule whose members are published as versions. Change it with audience.define.';
comment on column audience.audience.min_change is 'A refresh in which fewer enter and exit, as a share of the last version, publishes nothing.';
comment on column audience.audience.guard is 'Whether a suspicious background refresh is held for approval.';
comment on column audience.audience.max_change is 'The guard holds a refresh in which more than this share of the last version enter, or exit.';
comment on column audience.audience.version is 'The current version, or 0 before the first.';
comment on column audience.audience.date_refreshed is 'When a refresh last published the members, or found no need to.';
comment on column audience.audience.date_cron is 'The next firing of cron.';
comment on column audience.audience.background_process_id is 'The latest background refresh.';
comment on column audience.audience.last_process_id is 'The refresh of date_refreshed. It looked at the data between the tickets seen_from and seen_until.';
comment on column audience.audience.inputs is 'The digest of a plan and data that give exactly the current version, if one is known.';

create table audience.version (
  audience text not null,
  version int not null,
  size bigint not null,
  entered bigint not null,
  exited bigint not null,
  cause text not null,
  date_published timestamptz not null,
  as_of date,
  rule jsonb not null,
  position bigint not null unique,
  audience_id int not null references audience.audience on delete cascade,
  process_id bigint not null,
  members_set uuid not null,
  entered_set uuid not null,
  exited_set uuid not null,
  primary key (audience_id, version),
  unique (audience, version),
  constraint cause_is_known check (cause in ('refresh', 'approval', 'suppression'))
);

comment on table audience.version is 'The published versions of each audience. A row never changes. Each commit notifies audience_published.';
comment on column audience.version.entered is 'How many are in it and were not in the version before. In version 1, everybody in it.';
comment on column audience.version.position is 'Counts versions and drops across all audiences, in commit order and with no gap.';
comment on column audience.version.members_set is 'Like entered_set and exited_set, a durable set in audience.stored_set.';

create table audience.dropped (
  position bigint primary key,
  audience text not null,
  audience_id int not null,
  date_dropped timestamptz not null
);
comment on table audience.dropped is 'The audiences that were dropped, in one order with audience.version, whose rows went with them.';

create table audience.publishing (
  position bigint not null default 0,
  forgotten_position bigint not null default 0,
  suppression_inputs text,
  suppression_ticket bigint not null default 0,
  enforced_inputs text
) with (fillfactor = 10);
create unique index publishing_has_one_row on audience.publishing ((true));
insert into audience.publishing default values;

comment on table audience.publishing is 'One row, whose lock puts all publishing in order.';
comment on column audience.publishing.position is 'The latest position of a version or a drop.';
comment on column audience.publishing.forgotten_position is 'The highest position that has expired. A reader behind it has missed something.';
comment on column audience.publishing.suppression_inputs is 'The digest of all that decides who is suppressed, as last seen.';
comment on column audience.publishing.suppression_ticket is 'When that was first seen. A refresh that looked earlier must look again.';
comment on column audience.publishing.enforced_inputs is 'The suppression_inputs that every current version is known to honour.';

create table audience.suppression_request (process_id bigint) with (fillfactor = 10);
create unique index suppression_request_has_one_row on audience.suppression_request ((true));
insert into audience.suppression_request default values;
comment on table audience.suppression_request is 'The process that will enforce suppression and has yet to look at it, which further changes share.';

create table audience.held_refresh (
  audience_id int primary key references audience.audience on delete cascade,
  reason text not null,
  size bigint not null,
  entered bigint not null,
  exited bigint not null,
  date_held timestamptz not null,
  as_of date,
  rule jsonb not null,
  process_id bigint not null,
  ticket bigint not null,
  members_set uuid not null
);
comment on table audience.held_refresh is 'Per audience, the latest refresh that the guard holds. audience.held adds the name.';

create table audience.dependency (
  audience_id int not null references audience.audience on delete cascade,
  kind text not null check (kind in ('source', 'list', 'audience')),
  name text not null,
  version int
);
create index dependency_by_user on audience.dependency (audience_id);
create index dependency_by_name on audience.dependency (kind, name);
comment on table audience.dependency is 'What each audience''s own rule names, and which therefore cannot be removed.';

create table audience.activation (
  audience_id int not null references audience.audience on delete cascade,
  offer text not null check (length(offer) between 1 and 200),
  date_active timestamptz not null check (isfinite(date_active)),
  primary key (audience_id, offer)
);
comment on table audience.activation is 'The offers for which an audience has yet to be made fresh.';

create table audience.source_lag (
  source_id int primary key references audience.source on delete cascade,
  max_lag interval not null constraint max_lag_is_a_minute_or_more check (max_lag >= '1 minute'),
  date_grown timestamptz not null,
  marks jsonb
);
comment on table audience.source_lag is 'The sources that are expected to keep getting rows. See audience.set_max_lag.';
comment on column audience.source_lag.date_grown is 'When new rows were last noticed.';
comment on column audience.source_lag.marks is 'What an insert changes, as last seen: the highest block number of each partition.';
