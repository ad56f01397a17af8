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
    -- The engine lock is held until the rows are sent. With this timeout, an unresponsive runner loses its connection, which
    -- rolls back these claims, before the leases of other runners expire.
    perform set_config('tcp_user_timeout', ceil(1000 * least(greatest(date_part('epoch', lease) / 3, 1), 10))::text, true);
  end if;
end $$;

comment on function tq.exchange is
  'Combines tq.complete and tq.claim in one round trip, for a registered runner. Call it in its own transaction.';
