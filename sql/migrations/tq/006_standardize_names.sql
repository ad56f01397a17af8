-- Gives internal objects standard technical names, and marks the tables that users do not read as internal.

-- Blocks running runners, and comes first in the lock order.
lock table tq.engine_lock in exclusive mode;

-- "create or replace" cannot rename parameters or view columns, so the snapshot recreates these.
drop function
  tq.expire_unclaimed, tq.lapsed_tasks, tq.rescue_tasks, tq.risen_processes, tq.raise_priorities, tq.share_results,
  tq.match_shared, tq.lend_priority, tq.suspend, tq.insert_tasks, tq.ring_timers, tq.dequeue, tq.enqueue, tq.offer,
  tq.take_turns, tq.evict_silent;
drop view tq.open_lane;

-- Renaming preserves grants and dependent views.
alter routine tq.awaited rename to list_unfinished_dependencies;
alter routine tq.create_open_processes rename to create_submitter_processes;
alter routine tq.cron_field rename to parse_cron_field;
alter routine tq.give_up rename to fail_permanently;
alter routine tq.inputs rename to get_inputs;
alter routine tq.lease_bit rename to get_lease_bit;
alter routine tq.lease_bitmaps rename to build_lease_bitmaps;
alter routine tq.lease_block rename to get_lease_block;
alter routine tq.postpone rename to postpone_task;
alter routine tq.raised_priority rename to compute_effective_priority;
alter routine tq.task_places rename to get_ready_queue_keys;
alter routine tq.doze rename to sleep_with_backoff;

-- Table comments
comment on table tq.setting is 'The queue''s settings, in a single row. Change them with tq.configure.';
comment on table tq.queue is 'The queues. max_running limits the running tasks across all runners; null means unlimited.';
comment on table tq.process_limit is 'The limits of each process type: max_running concurrent and max_backlog unfinished processes.';
comment on table tq.closed_type is 'The task types that the submitter role may not submit. Change them with tq.close_type.';
comment on table tq.schedule is 'The cron schedules, with the time of each one''s next run and the outcome of its last.';
comment on table tq.process is 'One row per submitted graph of tasks, with its status and error.';
comment on table tq.chore is 'The periodic maintenance functions that runners call through tq.run_chore, with the last error of each.';
comment on table tq.member is 'Internal. The roles of each grantee, so that an upgrade can grant new privileges.';
comment on table tq.task_record is 'Internal. The tasks, without their running attempts, which are in tq.lease. tq.task joins the two.';
comment on table tq.engine_lock is 'Internal. An empty table that tq.lock_engine locks.';
comment on table tq.turn is 'Internal. The ready queue: one entry per process, queue, task type and inherited priority with READY tasks.';
comment on table tq.ready is 'Internal. The task ids that do not fit in their ready queue entry, in chunks with contiguous offsets.';
comment on table tq.lease is 'Internal. The running tasks. Tasks that were claimed together share a row, as a bitmap.';
comment on table tq.timer is 'Internal. The tasks that wait for a delayed start or a retry.';
comment on table tq.counted_process is 'Internal. The unfinished processes of the types in tq.process_limit.';
comment on table tq.share is 'Internal. The leader of each share key, and its cached result after it completes.';
comment on table tq.follower is 'Internal. The tasks that wait for the result of a leader with the same share key.';
comment on table tq.runner is 'Internal. The registered runners and their task types. tq.live_runner shows those that are up.';

-- Relations and columns
alter sequence tq.ticket_seq rename to ready_queue_seq;

alter table tq.turn rename to ready_queue_entry;
alter table tq.ready_queue_entry rename ticket to sequence_number;
alter table tq.ready_queue_entry rename gate to limit_key;
alter table tq.ready_queue_entry rename waiting to task_count;
alter table tq.ready_queue_entry rename next_place to next_offset;
alter index tq.turn_pkey rename to ready_queue_entry_pkey;
alter index tq.turn_in_lane rename to ready_queue_entry_by_subqueue;
comment on column tq.ready_queue_entry.sequence_number is 'The round-robin order within a priority. Lower is served first.';
comment on column tq.ready_queue_entry.queue is 'Empty for shared tasks that have not been matched yet.';
comment on column tq.ready_queue_entry.limit_key is 'The process type whose limit applies before the process starts. Empty afterwards.';
comment on column tq.ready_queue_entry.task_count is 'The number of READY tasks, including those in overflow rows.';
comment on column tq.ready_queue_entry.task_ids is 'The first READY tasks. The others are in tq.ready_queue_overflow.';
comment on column tq.ready_queue_entry.next_offset is 'The start_offset of the first overflow row.';

alter table tq.ready rename to ready_queue_overflow;
alter table tq.ready_queue_overflow rename place to start_offset;
alter index tq.ready_pkey rename to ready_queue_overflow_pkey;
