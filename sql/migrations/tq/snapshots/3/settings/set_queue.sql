create or replace function tq.set_queue(name text, max_running int) returns void
language plpgsql security definer as $$
begin
  perform tq.lock_engine();
  insert into tq.queue (name, max_running) values (set_queue.name, set_queue.max_running)
  on conflict on constraint queue_pkey do update set max_running = excluded.max_running;
  perform tq.wake_runners();
end $$;

comment on function tq.set_queue is 'Creates a queue or changes its limit on concurrently running tasks. Null means unlimited.';
