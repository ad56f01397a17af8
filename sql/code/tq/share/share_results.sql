-- Caches the results of completed leaders and completes their followers with them.
create or replace function tq.share_results(leader_ids bigint[], clock_time timestamptz) returns void
language plpgsql as $$
declare
  follower_ids bigint[];
begin
  with cached as (
    update tq.share s
    set date_finished = clock_time, result = (select leader.result from tq.task_record leader where leader.id = s.task_id)
    where s.key = any (array(select t.share_key from tq.task_record t where t.id = any (leader_ids)))
      and s.task_id = any (leader_ids)
  ),
  deleted as (
    delete from tq.follower f where f.leader_id = any (leader_ids) returning f.task_id
  )
  select array_agg(task_id) into follower_ids from deleted;

  if follower_ids is not null then
    update tq.task_record t
    set status = 'COMPLETED', date_finished = clock_time,
      result = (select leader.result from tq.task_record leader where leader.id = t.leader_id)
    where t.id = any (follower_ids);
  end if;
end $$;
