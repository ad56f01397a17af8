create or replace function tq.cancel(process_id bigint) returns boolean
language plpgsql security definer as $$
begin
  perform tq.lock_engine();
  if (tq.get_process(process_id)).date_finished is not null then
    return false;
  end if;
  perform tq.end_processes(array[process_id], 'CANCELLED', format('process %s was cancelled', process_id));
  perform tq.wake_runners();
  return true;
end $$;

comment on function tq.cancel is 'Cancels a process and signals its running handlers to stop. Returns false if it had already finished.';
