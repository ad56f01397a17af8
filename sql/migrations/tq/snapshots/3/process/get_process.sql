-- Returns the process, or raises no_data_found.
create or replace function tq.get_process(process_id bigint) returns tq.process
language plpgsql as $$
declare
  process tq.process;
begin
  select * into process from tq.process p where p.id = process_id;
  if not found then
    raise no_data_found using
      message = format('there is no process %s', coalesce(process_id::text, 'null')),
      hint = 'Its submit may not have committed, or it finished longer ago than the retention setting.';
  end if;
  return process;
end $$;
