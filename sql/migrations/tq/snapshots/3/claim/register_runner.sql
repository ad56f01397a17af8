create or replace function tq.register_runner(runner text, types text[]) returns void
language plpgsql security definer as $$
begin
  insert into tq.runner (name, types, date_seen) values (runner, register_runner.types, tq.now())
  on conflict (name) do update set types = excluded.types, date_seen = excluded.date_seen;
end $$;

comment on function tq.register_runner is
  'Registers a runner and the task types that it handles. Required before tq.exchange. While the runner checks in, tasks of these '
  'types do not time out as unclaimed.';

-- A crash can roll back claims that were not flushed, after which the same attempt numbers are issued again. A crash also empties
-- the unlogged table tq.runner, which is how a runner detects that its attempts are invalid.
create or replace function tq.check_in(runner text) returns void
language plpgsql security definer as $$
declare
  registration record;
begin
  perform tq.lock_engine();
  select r.date_seen < coalesce(s.clock, now()) - interval '10 seconds' as is_stale, s.flush_reports
  into registration
  from tq.runner r, tq.setting s
  where r.name = runner;
  if not found then
    raise sqlstate 'TQ001' using
      message = format('runner "%s" is not registered', runner),
      hint = 'Postgres may have restarted. Abandon the claimed tasks and call tq.register_runner under a new name.';
  end if;
  -- The engine lock is held until the commit completes, so a WAL flush would block every runner.
  if not registration.flush_reports then
    set local synchronous_commit = off;
  end if;
  if registration.is_stale then
    update tq.runner r set date_seen = tq.now() where r.name = runner;
  end if;
end $$;

comment on function tq.check_in is
  'Starts a registered runner''s transaction: takes the engine lock and, unless flush_reports is set, makes the commit asynchronous. '
  'Raises TQ001 if the runner must register again.';

-- A stopped or crashed runner remains in tq.runner until tq.purge deletes it.
create or replace view tq.live_runner as
select r.name, r.types, r.date_seen
from tq.runner r
where r.date_seen > tq.now() - interval '1 minute' or r.name in (select l.runner from tq.lease l where l.date_ends > tq.now());

comment on view tq.live_runner is 'The runners that have checked in within the last minute or hold an unexpired lease.';
