create or replace function audience.timeline(process_id bigint)
returns table (task_id bigint, phase text, from_ms numeric, to_ms numeric)
language plpgsql stable security definer as $$
declare
  origin constant timestamptz := (tq.get_process(process_id)).date_created;
  clock_time constant timestamptz := tq.now();
begin
  return query
  select t.id, span.phase, round(extract(epoch from span.since - origin) * 1000, 3), round(extract(epoch from span.until - origin) * 1000, 3)
  from tq.task t
  cross join lateral (
    select
      coalesce(t.date_finished, clock_time) as ended,
      coalesce(t.earlier_queue_time, '0') as queued_before,
      coalesce(t.earlier_run_time, '0') as ran_before,
      max(p.date_finished) filter (where p.date_created <= t.date_created) as first_ready
    from tq.task_record p where p.id = any (t.parents)
  ) history
  -- Only total times are stored for earlier attempts. They are shown as one attempt that starts when the task first became READY.
  cross join lateral (
    select
      case when t.earlier_run_time is null then t.date_created else coalesce(history.first_ready, t.date_created) end as earlier,
      coalesce(case when t.leader_id is null then t.date_ready end, history.ended) as ready
  ) phase_start
  cross join lateral (
    values
      ('blocked', t.date_created, phase_start.earlier),
      ('queued', phase_start.earlier, phase_start.earlier + history.queued_before),
      ('running', phase_start.earlier + history.queued_before, phase_start.earlier + history.queued_before + history.ran_before),
      ('blocked', phase_start.earlier + history.queued_before + history.ran_before, phase_start.ready),
      ('queued', phase_start.ready, coalesce(t.date_started, history.ended)),
      ('running', t.date_started, history.ended)
  ) span (phase, since, until)
  where t.process_id = timeline.process_id and span.since < span.until
  order by t.id, span.since;
end $$;

comment on function audience.timeline is
  'Returns the intervals in which each task of a process was blocked (by parents, a leader or a timer), queued and running, in '
  'milliseconds since submission.';
