create or replace function tq.exchange(
  runner text, task_ids bigint[], attempts int[], results jsonb[], uncached_ids bigint[],
  types text[], max_tasks int, lease interval
) returns table (
  task_id bigint, attempt int, type text, params jsonb, inputs jsonb, process_id bigint, name text, time_limit interval
)
language plpgsql security definer as $$
begin
  perform tq.check_in(runner);
  if uncached_ids <> '{}' then
    perform tq.forget(task_id => id) from unnest(uncached_ids) id;
  end if;
  if task_ids <> '{}' then
    perform tq.record_results(task_ids, attempts, results);
  end if;
  return query select * from tq.claim(runner, types, max_tasks, lease);
  if not found and task_ids <> '{}' then
    perform tq.wake_runners();
  elsif found and version() like '%linux%' then
    -- The engine lock is held until the rows are sent. A runner that has frozen or vanished
    -- loses its connection, and so these claims, before the others can lose their leases.
    perform set_config('tcp_user_timeout', ceil(1000 * least(greatest(date_part('epoch', lease) / 3, 1), 10))::text, true);
  end if;
end $$;

comment on function tq.exchange is
  'tq.complete and tq.claim in one call, for a registered runner. Give it a transaction of its own.';
