-- Dispatches tasks that have just become READY; the caller holds the engine lock. A shared task is matched immediately if
-- possible. All others are enqueued, and a later claim matches the shared ones among them.
create or replace function tq.dispatch_ready_tasks(task_ids bigint[], clock_time timestamptz) returns void
language plpgsql as $$
declare
  enqueued_ids bigint[];
  matched_ids bigint[];
begin
  select array_agg(id) filter (where not can_match), array_agg(id) filter (where can_match)
  into enqueued_ids, matched_ids
  from (
    select
      t.id,
      t.share is not null and t.share_key is null
        -- A leader must not be blocked by the limit of its process type.
        and (select p.status <> 'NEW' from tq.process p where p.id = t.process_id)
        -- Each cache hit in a chain adds one level of trigger nesting.
        and pg_trigger_depth() < 16 as can_match
    from tq.task_record t
    where t.id = any (task_ids)
  ) classified;

  if enqueued_ids is not null then
    perform tq.enqueue(enqueued_ids, clock_time);
  end if;
  if matched_ids is not null then
    perform tq.match_shared(matched_ids, clock_time);
  end if;
end $$;
