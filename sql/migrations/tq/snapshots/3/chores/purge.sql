create or replace function tq.purge() returns int
language plpgsql security definer as $$
declare
  clock_time timestamptz := tq.now();
  cutoff timestamptz := clock_time - (select s.retention from tq.setting s);
  process_ids bigint[];
begin
  -- The engine does not modify finished rows, so this takes no engine lock and skips locked rows. An ended process is retained
  -- while one of its tasks still runs for a follower.
  process_ids := array(
    select p.id
    from tq.process p
    where p.date_created <= cutoff and p.date_finished <= cutoff
      and (p.status = 'COMPLETED' or (select every(t.date_finished is not null) from tq.task_record t where t.process_id = p.id))
    order by p.date_created
    limit 50000
    for update skip locked
  );
  delete from tq.task_record t where t.process_id = any (process_ids);
  delete from tq.process p where p.id = any (process_ids);

  delete from tq.runner r
  where r.name = any (array(select name from tq.runner where date_seen < clock_time - interval '1 day' for update skip locked));
  delete from tq.share s
  where s.key = any (array(
    select key from tq.share where date_finished <= least(cutoff, clock_time - keep_for) limit 50000 for update skip locked
  ));
  return cardinality(process_ids);
end $$;

comment on function tq.purge is
  'Deletes up to 50,000 processes and 50,000 cached results that are older than the retention setting. Returns the number of '
  'processes deleted.';
