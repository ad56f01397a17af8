-- Takes tasks out of line, and returns those that were in it.
create or replace function tq.dequeue(leaving_ids bigint[]) returns bigint[]
language plpgsql as $$
declare
  removed_ids bigint[];
  process_ids bigint[] := array(select distinct t.process_id from tq.task_record t where t.id = any (leaving_ids));
begin
  -- The tasks that turns carry go to tq.ready first, so that there is one place to remove them from.
  insert into tq.ready (process_id, queue, type, lent_priority, task_id)
  select t.process_id, t.queue, t.type, t.lent_priority, unnest(t.task_ids) from tq.turn t where t.process_id = any (process_ids);
  update tq.turn t set task_ids = '{}', first_task_id = 0 where t.process_id = any (process_ids);

  with removed as (
    delete from tq.ready
    where ctid = any (array(
      select (
        select r.ctid from tq.ready r
        where (r.process_id, r.queue, r.type, r.lent_priority, r.task_id)
          = (p.process_id, p.queue, p.type, p.lent_priority, p.task_id)
      )
      from tq.task_place p
      where p.task_id = any (leaving_ids)
    ))
    returning *
  ),
  shortened as (
    update tq.turn t
    set waiting = t.waiting - line.removed
    from (select process_id, queue, type, lent_priority, count(*) as removed from removed group by 1, 2, 3, 4) line
    where t.process_id = any (process_ids)
      and (t.process_id, t.queue, t.type, t.lent_priority) = (line.process_id, line.queue, line.type, line.lent_priority)
  )
  select array_agg(task_id) into removed_ids from removed;

  delete from tq.turn t where t.process_id = any (process_ids) and t.waiting = 0;
  return removed_ids;
end $$;
