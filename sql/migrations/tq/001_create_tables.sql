-- The tables of the task queue.
--
-- tq.process and tq.task_record are the record. No column of theirs that changes
-- is indexed, and their pages have room for a second version of every row, so
-- their updates are heap-only. What the engine searches for lives in narrow
-- working tables that hold only unfinished work. There are no foreign keys
-- between them: each would cost more than the rest of a task's life.

-- Policy ---------------------------------------------------------------------

create table tq.setting (
  is_only_row boolean primary key default true check (is_only_row),
  attempts int not null default 3 check (attempts > 0),
  time_limit interval not null default '1 hour' check (time_limit > '0'),
  retry_delay interval not null default '1 second' check (retry_delay >= '0'),
  max_retry_delay interval not null default '1 hour' check (max_retry_delay >= '0'),
  unclaimed_timeout interval not null default '24 hours' check (unclaimed_timeout > '0'),
  aging_interval interval not null default '10 minutes' check (aging_interval >= '1 second'),
  aging_step int not null default 10 check (aging_step >= 0),
  retention interval not null default '14 days' check (retention >= '0'),
  flush_reports boolean not null default false,
  clock timestamptz
);
comment on table tq.setting is 'The settings, in one row. Change one with tq.configure.';
comment on column tq.setting.attempts is 'How often a task is tried, unless it says otherwise.';
comment on column tq.setting.time_limit is 'How long one attempt may run, unless the task says otherwise.';
comment on column tq.setting.retry_delay is 'The wait after a first failure. It doubles with each further one.';
comment on column tq.setting.max_retry_delay is 'The longest wait between two attempts.';
comment on column tq.setting.unclaimed_timeout is 'How long a task may wait when no runner handles its type.';
comment on column tq.setting.aging_interval is 'A process gains aging_step in priority each time this passes.';
comment on column tq.setting.aging_step is 'The priority gained per aging_interval. 0 turns aging off.';
comment on column tq.setting.retention is 'How long a finished process is kept.';
comment on column tq.setting.flush_reports is
  'Whether a runner''s commits wait for the disk. If not, a crash of Postgres makes the last moment''s tasks run again.';
comment on column tq.setting.clock is 'For tests: the time at which tq.now() stands still.';
insert into tq.setting default values;

create table tq.queue (
  name text collate "C" primary key check (name <> ''),
  max_running int check (max_running >= 0),
  is_paused boolean not null default false
);
comment on table tq.queue is 'The queues. max_running holds across all runners; null is no limit.';
insert into tq.queue (name, max_running)
values ('default', null), ('heavy', 3), ('light', 10), ('file_op', 5), ('delivery', 2);

create table tq.process_limit (
  type text collate "C" primary key check (type <> ''),
  max_running int check (max_running >= 0),
  max_backlog int check (max_backlog >= 0)
);
comment on table tq.process_limit is 'Per process type, how many may run and how many may be unfinished.';
insert into tq.process_limit (type, max_running) values ('auto_gather', 2);

create table tq.closed_type (
  type text collate "C" primary key
);
comment on table tq.closed_type is 'The task types that a mere submitter may not submit.';

create table tq.member (
  role text check (role in ('reader', 'submitter', 'worker')),
  grantee name,
  primary key (role, grantee)
);
comment on table tq.member is 'Who holds which role, so that an upgrade can grant its new functions.';

create table tq.schedule (
  name text primary key,
  cron text not null,
  time_zone text not null,
  type text not null,
  tasks jsonb not null,
  priority int not null,
  date_next timestamptz not null,
  last_process_id bigint,
  last_error text
);
comment on table tq.schedule is 'Processes that are submitted on a cron schedule.';

-- The record -----------------------------------------------------------------

create table tq.process (
  id bigint generated always as identity primary key,
  type text collate "C" not null,
  status text collate "C" not null default 'NEW',
  priority int not null,
  effective_priority int not null,
  unfinished_leaves int not null,
  date_created timestamptz not null,
  date_started timestamptz,
  date_finished timestamptz,
  start_at timestamptz,
  deadline timestamptz,
  idempotency_key text,
  error text,
  constraint finished_has_a_date check ((status = any ('{NEW,IN_PROGRESS}')) = (date_finished is null))
) with (fillfactor = 45);
create index process_by_age on tq.process (date_created);
create unique index process_by_idempotency_key on tq.process (type, idempotency_key) where idempotency_key is not null;
comment on table tq.process is 'One submitted graph of tasks.';
comment on column tq.process.status is 'NEW, IN_PROGRESS, then COMPLETED, FAILED, TIMEOUT or CANCELLED.';
comment on column tq.process.priority is 'As submitted. Lower runs first.';
comment on column tq.process.effective_priority is 'The priority after age and deadline have raised it.';
comment on column tq.process.unfinished_leaves is 'Tasks without children that have yet to complete.';

create sequence tq.task_id_seq;
create table tq.task_record (
  id bigint primary key,
  process_id bigint not null,
  name text not null,
  type text collate "C" not null,
  queue text collate "C" not null,
  status text collate "C" not null,
  attempt int not null default 0,
  failures int not null default 0,
  max_attempts int not null,
  unfinished_parents int not null,
  date_created timestamptz not null,
  date_ready timestamptz,
  date_started timestamptz,
  date_finished timestamptz,
  time_limit interval not null,
  earlier_queue_time interval,
  earlier_run_time interval,
  share interval,
  leader_id bigint,
  lent_priority int,
  is_cache_hit boolean not null default false,
  share_key bytea,
  parents bigint[],
  children bigint[],
  runner text,
  params jsonb not null,
  result jsonb,
  error text
) with (fillfactor = 40);
alter sequence tq.task_id_seq owned by tq.task_record.id;
create index task_by_process on tq.task_record (process_id);
comment on table tq.task_record is
  'The tasks, without the attempts in progress: a claim writes only tq.lease. The view tq.task joins the two.';

-- Working tables -------------------------------------------------------------

create table tq.engine_lock ();
comment on table tq.engine_lock is 'Holds no rows. See tq.lock_engine.';

create sequence tq.ticket_seq;
create table tq.turn (
  process_id bigint not null,
  ticket bigint not null,
  next_place bigint not null,
  date_queued timestamptz not null,
  priority int not null,
  lent_priority int not null,
  waiting int not null,
  queue text collate "C" not null,
  type text collate "C" not null,
  gate text collate "C" not null,
  task_ids bigint[] not null,
  primary key (process_id, queue, type, lent_priority)
) with (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
create index turn_in_lane on tq.turn (queue, type, gate, priority, ticket);
comment on table tq.turn is 'A process''s place in line, for its READY tasks of one queue and type.';
comment on column tq.turn.queue is 'Empty for shared tasks that have yet to be matched with others.';
comment on column tq.turn.gate is 'The process''s type, whose limit it must pass. Empty once it has started.';
comment on column tq.turn.task_ids is 'The first few waiting tasks. The rest are in tq.ready.';
comment on column tq.turn.next_place is 'The place of the first of the rest.';

create table tq.ready (
  process_id bigint not null,
  place bigint not null,
  lent_priority int not null,
  queue text collate "C" not null,
  type text collate "C" not null,
  task_ids bigint[] not null,
  primary key (process_id, queue, type, lent_priority, place)
);
comment on table tq.ready is 'The waiting tasks that their turn does not carry itself, in runs that start at numbered places.';

create table tq.lease (
  block bigint not null,
  tasks bigint not null,
  date_started timestamptz not null,
  date_ends timestamptz not null,
  queue text collate "C" not null,
  runner text not null
) with (vacuum_truncate = off);
create index lease_by_block on tq.lease (block);
create index lease_by_queue on tq.lease (queue);
comment on table tq.lease is 'The running tasks. Those claimed together share rows, as bitmaps, so a batch writes little.';
comment on column tq.lease.tasks is 'Bit n is set if the lease covers the task with the id 64 * block + n.';

create table tq.timer (
  task_id bigint primary key,
  date_due timestamptz not null
);
create index timer_by_date on tq.timer (date_due);
comment on table tq.timer is 'Tasks that wait for a delayed start or for their next attempt.';

create table tq.counted_process (
  process_id bigint primary key,
  is_running boolean not null,
  type text collate "C" not null
);
create index counted_process_by_type on tq.counted_process (type, is_running);
comment on table tq.counted_process is 'The unfinished processes of the types in tq.process_limit.';

create table tq.share (
  key bytea primary key,
  task_id bigint not null,
  keep_for interval not null,
  date_finished timestamptz,
  result jsonb
) with (fillfactor = 70);
comment on table tq.share is 'Per share key, the task that leads the work and then its cached result.';

create table tq.follower (
  task_id bigint primary key,
  leader_id bigint not null
);
create index follower_by_leader on tq.follower (leader_id);
comment on table tq.follower is 'Tasks that wait for the result of a leader with the same key.';

-- Unlogged, so that a crash or a failover empties it. See tq.check_in.
create unlogged table tq.runner (
  name text primary key,
  types text[] not null,
  date_seen timestamptz not null
);
comment on table tq.runner is 'The runners that have registered, and the task types that they handle.';

create table tq.chore (
  name text primary key,
  period interval not null check (period > '0'),
  date_due timestamptz not null default '-infinity',
  last_error text
);
comment on table tq.chore is 'The functions that runners take turns to call. See tq.run_chore.';
insert into tq.chore (name, period)
values ('fire_schedules', '1 second'), ('watchdog', '5 seconds'), ('compact', '5 seconds'), ('purge', '1 minute');
