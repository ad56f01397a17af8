create or replace function tq.set_paused(queue text, paused boolean) returns void
language plpgsql as $$
begin
  perform tq.lock_engine();
  update tq.queue q set is_paused = paused where q.name = set_paused.queue;
  if not found then
    raise undefined_object using
      message = format('there is no queue "%s"', queue),
      hint = 'The queues are listed in tq.queue.';
  end if;
  perform tq.wake_runners();
end $$;

create or replace function tq.pause(queue text) returns void
language sql security definer
return tq.set_paused(queue, true);

comment on function tq.pause is 'Stops claims from a queue. Running tasks continue.';

create or replace function tq.resume(queue text) returns void
language sql security definer
return tq.set_paused(queue, false);

comment on function tq.resume is 'Allows claims from a paused queue again.';
