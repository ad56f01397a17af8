-- Fills tq.counted_process from tq.process for process_type. Types without a limit are not tracked there.
create or replace function tq.recount_processes(process_type text) returns void
language sql
begin atomic
  insert into tq.counted_process (process_id, type, is_running)
  select p.id, p.type, p.status = 'IN_PROGRESS'
  from tq.process p
  where p.type = process_type and p.date_finished is null
  on conflict (process_id) do update set is_running = excluded.is_running;
end;

create or replace function tq.set_process_limit(type text, max_running int) returns void
language plpgsql security definer as $$
begin
  perform tq.lock_engine();
  insert into tq.process_limit (type, max_running) values (set_process_limit.type, set_process_limit.max_running)
  on conflict on constraint process_limit_pkey do update set max_running = excluded.max_running;
  perform tq.recount_processes(type);
  perform tq.wake_runners();
end $$;

comment on function tq.set_process_limit is 'Limits the number of processes of a type that run concurrently. Null removes the limit.';

create or replace function tq.set_backlog_limit(type text, max_backlog int) returns void
language plpgsql security definer as $$
begin
  perform tq.lock_engine();
  insert into tq.process_limit (type, max_backlog) values (set_backlog_limit.type, set_backlog_limit.max_backlog)
  on conflict on constraint process_limit_pkey do update set max_backlog = excluded.max_backlog;
  perform tq.recount_processes(type);
end $$;

comment on function tq.set_backlog_limit is
  'Makes tq.submit raise an error while max_backlog processes of a type are unfinished. Null removes the limit.';
