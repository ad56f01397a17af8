-- Waiting processes whose age or deadline has earned them a better priority.
create or replace function tq.risen_processes(moment timestamptz, out process_ids bigint[], out priorities int[])
language plpgsql as $$
declare
  setting tq.setting := (select s from tq.setting s);
begin
  select array_agg(id), array_agg(raised) into process_ids, priorities
  from (
    select p.id, r.raised
    from tq.process p
    cross join lateral (
      select tq.raised_priority(
        p.priority, moment - greatest(p.date_created, p.start_at), p.deadline - moment, setting.aging_interval, setting.aging_step
      ) as raised
    ) r
    where r.raised < p.effective_priority and p.id = any (array(
      select t.process_id from tq.turn t
      union all
      select t.process_id from tq.task_record t where t.id = any (array(select f.task_id from tq.follower f))
    ))
    -- The batch bounds the time under the lock. The most urgent go first.
    order by r.raised, p.id
    limit 10000
  ) risen;
end $$;

create or replace function tq.raise_priorities(process_ids bigint[], priorities int[], moment timestamptz) returns void
language plpgsql as $$
begin
  perform tq.lock_engine();
  update tq.process p
  set effective_priority = least(p.effective_priority, risen.priority)
  from unnest(process_ids, priorities) risen (id, priority)
  where p.id = any (process_ids) and p.id = risen.id;

  update tq.turn t
  set priority = least(t.lent_priority, (select p.effective_priority from tq.process p where p.id = t.process_id))
  where t.process_id = any (process_ids);

  perform tq.lend_priority(tq.awaited(array_agg(t.leader_id)), risen.priority, moment)
  from tq.task_record t
  join unnest(process_ids, priorities) risen (id, priority) on risen.id = t.process_id
  where t.id = any (array(select f.task_id from tq.follower f))
  group by risen.priority;
end $$;
