-- Installs the task queue, in the order of a task's life cycle. Read access/function_settings.sql before changing a query: it
-- states the form that every statement must have, and why.

-- Blocks running runners until all the new code is installed.
lock table tq.engine_lock in exclusive mode;

-- Settings and the clock
{{ template "settings/now.sql" . }}
{{ template "settings/configure.sql" . }}
{{ template "settings/use_read_committed.sql" . }}
{{ template "settings/set_queue.sql" . }}
{{ template "settings/pause.sql" . }}
{{ template "settings/set_process_limit.sql" . }}

-- Submitting
{{ template "submit/compute_effective_priority.sql" . }}
{{ template "submit/check_graphs.sql" . }}
{{ template "submit/check_acyclic.sql" . }}
{{ template "submit/insert_tasks.sql" . }}
{{ template "submit/create_processes.sql" . }}
{{ template "submit/submit.sql" . }}
{{ template "submit/batch.sql" . }}

-- The ready queue and claims
{{ template "claim/lock_engine.sql" . }}
{{ template "claim/terminate_stalled_sessions.sql" . }}
{{ template "claim/leases.sql" . }}
{{ template "access/can_read_payload.sql" . }}
{{ template "process/task.sql" . }}
{{ template "claim/enqueue.sql" . }}
{{ template "claim/dequeue.sql" . }}
{{ template "claim/dispatch_ready_tasks.sql" . }}
{{ template "claim/fire_timers.sql" . }}
{{ template "claim/claimable_subqueue.sql" . }}
{{ template "claim/wake_runners.sql" . }}
{{ template "claim/dequeue_round_robin.sql" . }}
{{ template "claim/get_inputs.sql" . }}
{{ template "claim/claim.sql" . }}
{{ template "claim/register_runner.sql" . }}
{{ template "claim/exchange.sql" . }}
{{ template "claim/backlog.sql" . }}

-- Reporting the outcome of an attempt
{{ template "report/holds.sql" . }}
{{ template "report/heartbeat.sql" . }}
{{ template "report/complete.sql" . }}
{{ template "report/after_completion.sql" . }}
{{ template "report/suspend.sql" . }}
{{ template "report/release.sql" . }}
{{ template "report/fail.sql" . }}
{{ template "report/add_parents.sql" . }}

-- Sharing
{{ template "share/list_unfinished_dependencies.sql" . }}
{{ template "share/inherit_priority.sql" . }}
{{ template "share/match_shared.sql" . }}
{{ template "share/share_results.sql" . }}
{{ template "share/forget.sql" . }}

-- Failure and cancellation
{{ template "stop/stop_tasks.sql" . }}
{{ template "stop/end_processes.sql" . }}
{{ template "stop/fail_permanently.sql" . }}

-- Inspecting and controlling a process
{{ template "process/get_process.sql" . }}
{{ template "process/wait.sql" . }}
{{ template "process/result.sql" . }}
{{ template "process/cancel.sql" . }}
{{ template "process/retry.sql" . }}
{{ template "process/task_time.sql" . }}

-- Schedules
{{ template "cron/parse_cron_field.sql" . }}
{{ template "cron/next_cron.sql" . }}
{{ template "cron/check_time_zone.sql" . }}
{{ template "cron/schedule.sql" . }}
{{ template "cron/fire_schedules.sql" . }}

-- Periodic maintenance
{{ template "chores/rescue_tasks.sql" . }}
{{ template "chores/expire_unclaimed.sql" . }}
{{ template "chores/raise_priorities.sql" . }}
{{ template "chores/watchdog.sql" . }}
{{ template "chores/purge.sql" . }}
{{ template "chores/compact.sql" . }}
{{ template "chores/run_chore.sql" . }}

-- Health
{{ template "health/find_faults.sql" . }}

-- Access
{{ template "access/close_type.sql" . }}
{{ template "access/grant_role.sql" . }}
{{ template "access/function_settings.sql" . }}
