alter table audience.settings
  add refresh_concurrency_per_core numeric not null default 0.5 check (refresh_concurrency_per_core > 0 and refresh_concurrency_per_core <= 100),
  add refresh_yield_timeout interval not null default '50 milliseconds' check (refresh_yield_timeout between '0' and '10 seconds'),
  add max_refresh_rounds int not null default 100 check (max_refresh_rounds > 0),
  add max_suppression_rounds int not null default 3 check (max_suppression_rounds > 0),
  add outage_timeout interval not null default '1 minute' check (outage_timeout between '0' and '1 day'),
  add outage_retry_delay interval not null default '500 milliseconds' check (outage_retry_delay between '10 milliseconds' and '1 hour');

comment on column audience.settings.refresh_concurrency_per_core is
  'How many refreshes a runner evaluates at once, per core. The product is rounded down, and is at least 1.';
comment on column audience.settings.refresh_yield_timeout is
  'The longest that a step of a refresh waits for a runner''s gathers, while that runner has several refreshes.';
comment on column audience.settings.max_refresh_rounds is
  'How many snapshots a refresh may take, of its sources or of the suppression lists, before it fails.';
comment on column audience.settings.max_suppression_rounds is
  'How many snapshots of changing suppression lists a delivery may take before it uses the latest.';
comment on column audience.settings.outage_timeout is 'How long a task may fail to connect to a server before that costs it an attempt.';
comment on column audience.settings.outage_retry_delay is 'The delay of a task that could not connect to a server, or found Postgres read-only.';

-- An erasure starts two suppression passes. With one slot, the second finds that the first has done the work.
insert into tq.queue (name, max_running) values ('suppression', 1) on conflict do nothing;

create table audience.task_outage (
  task_id bigint primary key,
  duration interval not null,
  date_failed timestamptz not null
);
comment on table audience.task_outage is 'The tasks that recently could not connect to a server, and for how long they have been snoozed.';

create type audience.failure_action as enum ('snooze', 'fail_attempt');
create type audience.refresh_action as enum ('finish', 'store_delta', 'recompute_delta', 'retry_snapshot', 'retry_suppression', 'fail');
create type audience.refresh_outcome as enum ('published', 'unchanged', 'too small', 'held', 'superseded');
create type audience.suppression_action as enum ('skip', 'take_snapshot', 'evaluate');

drop function audience.conclude_refresh(bigint, int, bigint, jsonb);
drop function audience.judge(audience.audience, bigint, jsonb);
