-- Sets up to 5,000 tasks whose timer is due to READY, and dispatches them.
create or replace function tq.fire_timers(clock_time timestamptz) returns void
language plpgsql as $$
declare
  task_ids bigint[] := array(select t.task_id from tq.timer t where t.date_due <= clock_time order by t.date_due limit 5000);
begin
  if task_ids <> '{}' then
    delete from tq.timer t where t.task_id = any (task_ids);
    update tq.task_record t set status = 'READY', date_ready = clock_time where t.id = any (task_ids);
    perform tq.dispatch_ready_tasks(task_ids, clock_time);
  end if;
end $$;
