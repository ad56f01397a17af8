create or replace function audience.find_process(process_id bigint) returns tq.process
language plpgsql stable security definer as $$
declare
  process tq.process := tq.get_process(process_id);
begin
  if not tq.can_read_payload(process_id) then
    process.error := tq.mask_error(process.error, false);
    process.idempotency_key := null;
  end if;
  return process;
end $$;

comment on function audience.find_process is
  'Returns a row of tq.process, or raises an error if there is none. error and idempotency_key are hidden unless tq.can_read_payload '
  'is true.';
