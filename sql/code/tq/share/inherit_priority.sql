-- Raises the priority of task_ids to at least inherited_priority, that of a follower, to prevent priority inversion.
create or replace function tq.inherit_priority(task_ids bigint[], inherited_priority int, clock_time timestamptz) returns void
language plpgsql as $$
declare
  raised_ids bigint[] := array(
    select t.id
    from tq.task_record t
    where t.id = any (task_ids)
      and inherited_priority < least(t.lent_priority, (select p.effective_priority from tq.process p where p.id = t.process_id))
  );
  dequeued_ids bigint[];
begin
  if raised_ids <> '{}' then
    dequeued_ids := tq.dequeue(raised_ids, clock_time);
    update tq.task_record t set lent_priority = inherited_priority where t.id = any (raised_ids);
    perform tq.enqueue(dequeued_ids, clock_time);
  end if;
end $$;
