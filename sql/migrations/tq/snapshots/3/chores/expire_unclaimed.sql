-- Times out tasks that have waited too long for a type that nobody handles.
-- Waiting for a slot or in a paused queue is no fault.
create or replace function tq.expire_unclaimed(moment timestamptz) returns void
language plpgsql as $$
declare
  timeout interval := (select s.unclaimed_timeout from tq.setting s);
  handled_types text[] := array(
    select unnest(r.types) from tq.runner r where r.date_seen > moment - interval '5 minutes'
    union
    select t.type from tq.task_record t where t.id = any (array(select r.task_id from tq.running_task r))
  );
  stale record;
begin
  for stale in
    select turn.process_id, turn.type
    from tq.open_lane lane
    cross join lateral (
      select t.* from tq.turn t
      where (t.queue, t.type, t.gate) = (lane.queue, lane.type, lane.gate) and t.date_queued <= moment - timeout
      limit 1000
    ) turn
    where lane.type <> all (handled_types)
  loop
    perform tq.lock_engine();
    perform tq.give_up(
      (
        -- Looked up under the lock, in case it has been claimed since.
        select t.id from tq.task t
        where t.process_id = stale.process_id and t.type = stale.type and t.status = 'READY' and t.date_ready <= moment - timeout
        limit 1
      ),
      'TIMEOUT',
      format('no runner claimed the task of type "%s" within %s', stale.type, timeout)
    );
  end loop;
end $$;
