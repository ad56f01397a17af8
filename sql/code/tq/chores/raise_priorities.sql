-- Returns the waiting processes whose effective_priority is outdated by their age or deadline, with their new priorities.
create or replace function tq.list_priority_changes(clock_time timestamptz, out process_ids bigint[], out priorities int[])
language plpgsql as $$
declare
  setting tq.setting := (select s from tq.setting s);
begin
  select array_agg(id), array_agg(new_priority) into process_ids, priorities
  from (
    select p.id, r.new_priority
    from tq.process p
    cross join lateral (
      select tq.compute_effective_priority(
        p.priority, clock_time - greatest(p.date_created, p.start_at), p.deadline - clock_time, setting.aging_interval, setting.aging_step
      ) as new_priority
    ) r
    where r.new_priority < p.effective_priority and p.id = any (array(
      select t.process_id from tq.ready_queue_entry t
      union all
      select t.process_id from tq.task_record t where t.id = any (array(select f.task_id from tq.follower f))
    ))
    -- The limit bounds the time under the engine lock. The most urgent processes come first.
    order by r.new_priority, p.id
    limit 10000
  ) changed;
end $$;

-- Applies new priorities to processes, to their ready queue entries, and to the leaders that their tasks follow.
create or replace function tq.raise_priorities(process_ids bigint[], priorities int[], clock_time timestamptz) returns void
language plpgsql as $$
begin
  perform tq.lock_engine();
  update tq.process p
  set effective_priority = least(p.effective_priority, changed.priority)
  from unnest(process_ids, priorities) changed (id, priority)
  where p.id = any (process_ids) and p.id = changed.id;

  update tq.ready_queue_entry t
  set priority = least(t.lent_priority, (select p.effective_priority from tq.process p where p.id = t.process_id))
  where t.process_id = any (process_ids);

  perform tq.inherit_priority(tq.list_unfinished_dependencies(array_agg(t.leader_id)), changed.priority, clock_time)
  from tq.task_record t
  join unnest(process_ids, priorities) changed (id, priority) on changed.id = t.process_id
  where t.id = any (array(select f.task_id from tq.follower f))
  group by changed.priority;
end $$;
