-- Times out tasks that have been READY for longer than unclaimed_timeout and whose type no runner handles. Tasks that wait for a
-- free slot or in a paused queue are not affected.
create or replace function tq.expire_unclaimed(clock_time timestamptz) returns void
language plpgsql as $$
declare
  timeout interval := (select s.unclaimed_timeout from tq.setting s);
  handled_types text[] := array(
    select unnest(r.types) from tq.runner r where r.date_seen > clock_time - interval '5 minutes'
    union
    select t.type from tq.task_record t where t.id = any (array(select r.task_id from tq.running_task r))
  );
  expired record;
begin
  for expired in
    select entry.process_id, entry.type
    from tq.claimable_subqueue subqueue
    cross join lateral (
      select t.* from tq.ready_queue_entry t
      where (t.queue, t.type, t.limit_key) = (subqueue.queue, subqueue.type, subqueue.limit_key) and t.date_queued <= clock_time - timeout
      limit 1000
    ) entry
    where subqueue.type <> all (handled_types)
  loop
    perform tq.lock_engine();
    perform tq.fail_permanently(
      (
        -- Read again under the engine lock, since the task may have been claimed meanwhile.
        select t.id from tq.task t
        where t.process_id = expired.process_id and t.type = expired.type and t.status = 'READY' and t.date_ready <= clock_time - timeout
        limit 1
      ),
      'TIMEOUT',
      format('no runner claimed the task of type "%s" within %s', expired.type, timeout)
    );
  end loop;
end $$;
