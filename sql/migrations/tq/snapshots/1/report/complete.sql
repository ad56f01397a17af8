-- The rest of a completion is done by the trigger tq.after_completion.
create or replace function tq.record_results(task_ids bigint[], attempts int[], results jsonb[]) returns int
language plpgsql as $$
declare
  moment timestamptz := tq.now();
  completed int;
begin
  with done as (
    update tq.task t
    set status = 'COMPLETED', result = report.result, date_finished = moment
    from unnest(task_ids, attempts, results) report (task_id, attempt, result)
    where t.id = any (task_ids) and t.id = report.task_id and t.attempt = report.attempt and t.status = 'IN_PROGRESS'
    returning t.id
  )
  delete from tq.lease l where l.task_id = any (array(select id from done));
  get diagnostics completed = row_count;
  return completed;
end $$;

create or replace function tq.complete(task_ids bigint[], attempts int[], results jsonb[] default null) returns int
language plpgsql security definer as $$
declare
  completed int;
begin
  if cardinality(attempts) is distinct from cardinality(task_ids) or cardinality(results) <> cardinality(task_ids) then
    raise invalid_parameter_value using
      message = 'task_ids, attempts and results differ in length',
      hint = 'Give one attempt for each task, and one result for each or none at all.';
  end if;
  perform tq.lock_engine();
  completed := tq.record_results(task_ids, attempts, results);
  perform tq.wake_runners();
  return completed;
end $$;

comment on function tq.complete is 'Completes running tasks and returns how many. A stale attempt changes nothing.';
