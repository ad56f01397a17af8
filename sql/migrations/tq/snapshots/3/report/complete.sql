-- Completes the attempts that still hold their lease and returns their number. The trigger tq.after_completion propagates the
-- results.
create or replace function tq.record_results(task_ids bigint[], attempts int[], results jsonb[]) returns int
language plpgsql as $$
declare
  clock_time timestamptz := tq.now();
  completed_ids bigint[];
begin
  with updated as (
    update tq.task_record t
    set status = 'COMPLETED', result = report.result, date_finished = clock_time,
      attempt = report.attempt, runner = l.runner, date_started = l.date_started
    from unnest(task_ids, attempts, results) report (task_id, attempt, result)
    join tq.lease l on l.block = tq.get_lease_block(report.task_id) and l.tasks & tq.get_lease_bit(report.task_id) <> 0
    where l.block = any (array(select b.block from tq.build_lease_bitmaps(task_ids) b))
      and t.id = any (task_ids) and t.id = report.task_id and t.attempt + 1 = report.attempt
    returning t.id
  )
  select coalesce(array_agg(id), '{}') into completed_ids from updated;
  perform tq.end_leases(completed_ids);
  return cardinality(completed_ids);
end $$;

create or replace function tq.complete(task_ids bigint[], attempts int[], results jsonb[] default null) returns int
language plpgsql security definer as $$
declare
  completed_count int;
begin
  if cardinality(attempts) is distinct from cardinality(task_ids) or cardinality(results) <> cardinality(task_ids) then
    raise invalid_parameter_value using
      message = format('task_ids, attempts and results differ in length: %s, %s and %s',
        cardinality(task_ids), coalesce(cardinality(attempts), 0), coalesce(cardinality(results), 0)),
      hint = 'Give one attempt for each task, and one result for each or none at all.';
  end if;
  perform tq.lock_engine();
  completed_count := tq.record_results(task_ids, attempts, results);
  perform tq.wake_runners();
  return completed_count;
end $$;

comment on function tq.complete is
  'Completes running tasks with their results. Stale attempts are ignored. Returns the number of tasks completed.';
