-- If a worker disappears or freezes in mid-statement, its backend keeps the engine lock while it waits to read from or write to
-- the socket. No Postgres timeout covers that, and TCP keepalives do not pass through a connection pooler. Sessions that are idle
-- in a transaction are not terminated.
--
-- This is a security invoker function, so it terminates only sessions that the caller has the privilege to terminate.
create or replace function tq.terminate_stalled_sessions(stall_timeout interval) returns bigint
language sql
begin atomic
  select count(*) filter (where pg_terminate_backend(a.pid))
  from pg_stat_activity a
  where a.datname = current_database()
    and a.state = 'active' and a.wait_event_type = 'Client' and a.state_change < clock_timestamp() - stall_timeout
    and (
      select bool_or(l.granted) from pg_locks l
      where l.pid = a.pid and l.relation = 'tq.engine_lock'::regclass and l.mode = 'ExclusiveLock'
    );
end;

comment on function tq.terminate_stalled_sessions is
  'Internal. Terminates sessions that hold the engine lock and have been blocked on their client for stall_timeout. Returns their '
  'number.';
