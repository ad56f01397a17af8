-- How each type of task is scheduled. Handlers name only a parent's type and params.
create or replace view audience.task_type (type, queue, share) as
values
  -- Never shared: a gather must see every insert that returned before it was submitted.
  ('audience.snapshot', 'light', null::interval),
  ('audience.evaluate', 'light', '24 hours'),
  ('audience.scan', 'heavy', '24 hours'),
  ('audience.prepare', 'prepare', null),
  ('audience.publish', 'publish', null),
  ('audience.prepare_suppression', 'light', null),
  ('audience.suppress', 'suppression', null),
  ('audience.show', 'light', null),
  ('audience.tend', 'light', null),
  ('audience.warm_up', 'light', null),
  ('audience.deliver', 'delivery', null),
  ('audience.tend_deliveries', 'file_op', null),
  ('audience.feed_ids', 'file_op', null),
  ('audience.index', 'background', null),
  ('audience.verify', 'background', null),
  ('audience.register', 'light', null),
  ('audience.remove', 'light', null),
  ('audience.recover_loads', 'light', null),
  ('audience.match', 'heavy', '24 hours'),
  ('audience.hash_contacts', 'heavy', '24 hours'),
  ('audience.index_contacts', 'light', null),
  ('audience.mark_contacts', 'light', null),
  ('audience.tally', 'light', null),
  ('audience.put_list', 'file_op', null),
  ('audience.add_to_lists', 'list_intake', null),
  ('audience.hide', 'erasure', null),
  ('audience.purge', 'erasure', null),
  ('audience.lots', 'heavy', '24 hours'),
  ('audience.break_down', 'heavy', null),
  ('audience.look_up', 'light', null),
  ('audience.tidy_lists', 'upkeep', null),
  ('audience.clean_up', 'upkeep', null);

comment on view audience.task_type is 'The engine''s tasks: the queue of each, and for how long its result is reused.';

-- They carry compiled plans, so only this schema's functions and workers may submit them.
select tq.close_type(t.type) from audience.task_type t;

-- A task as tq.submit takes it.
create or replace function audience.build_task(name text, type text, params jsonb, after text[] default '{}') returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_build_object('params', params) || jsonb_strip_nulls(
      jsonb_build_object('name', name, 'type', t.type, 'after', after, 'queue', t.queue, 'share', t.share))
    from audience.task_type t where t.type = build_task.type);
end $$;

-- Decides what a runner reports for an attempt that failed with a retryable error.
--
-- An attempt that could not connect is snoozed, which frees its slot and is not counted, until the task has been
-- snoozed for outage_timeout. Any other is counted, so a task that crashes a server runs at most max_attempts times.
create or replace function audience.decide_failure(
  task_id bigint, is_connect_error boolean, out next_action audience.failure_action, out retry_delay interval
)
language plpgsql security definer as $$
declare
  settings constant audience.settings := (select s from audience.settings s);
  outage_duration interval;
begin
  retry_delay := settings.outage_retry_delay;
  if is_connect_error then
    -- A long gap between two failures was spent in the queue or running, not in one outage, so each gap is capped.
    insert into audience.task_outage as o (task_id, duration, date_failed) values (decide_failure.task_id, '0', clock_timestamp())
    on conflict on constraint task_outage_pkey do update
    set duration = o.duration + least(excluded.date_failed - o.date_failed, greatest(settings.outage_timeout / 4, settings.outage_retry_delay)),
      date_failed = excluded.date_failed
    returning o.duration into outage_duration;
  end if;

  if outage_duration < settings.outage_timeout then
    next_action := 'snooze';
  else
    next_action := 'fail_attempt';
    delete from audience.task_outage o where o.task_id = decide_failure.task_id;
  end if;
  -- The rows of tasks that went on to succeed.
  delete from audience.task_outage o
  where o.task_id in (select e.task_id from audience.task_outage e where e.date_failed < now() - interval '1 day' for update skip locked);
end $$;
