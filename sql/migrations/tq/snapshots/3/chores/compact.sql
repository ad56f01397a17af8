-- VACUUM cannot remove rows that an old snapshot can see, so claims would scan a growing number of dead rows. TRUNCATE can, and
-- only a backup reads the working tables with an old snapshot.
create or replace function tq.compact(min_dead_rows int default 10000) returns int
language plpgsql security definer
set datestyle = iso as $$
declare
  bloated_table regclass;
  live_rows text;
  compacted_count int := 0;
begin
  for bloated_table in
    select working_table
    from unnest('{tq.ready_queue_entry,tq.ready_queue_overflow,tq.lease,tq.timer,tq.counted_process,tq.follower}'::regclass[]) working_table
    where pg_stat_get_dead_tuples(working_table) >= greatest(min_dead_rows, 4 * pg_stat_get_live_tuples(working_table))
      and pg_stat_get_live_tuples(working_table) <= 20000 -- Claims are blocked during the copy.
      -- pg_dump takes its snapshot shortly before it locks the tables.
      and not exists (select from pg_stat_activity a where a.datname = current_database() and a.application_name = 'pg_dump')
  loop
    perform tq.lock_engine();
    begin
      execute format('lock table %s in access exclusive mode nowait', bloated_table);
      execute format('select array(select t from %s t)::text', bloated_table) into live_rows;
      execute format('truncate %s', bloated_table);
      execute format('insert into %1$s select * from unnest($1::%1$s[])', bloated_table) using live_rows;
      compacted_count := compacted_count + 1;
    exception when lock_not_available then -- A submitter or reader holds a lock; the next run retries.
      null;
    end;
  end loop;
  return compacted_count;
end $$;

comment on function tq.compact is
  'Rewrites each working table that has at least min_dead_rows dead rows and four times as many dead as live rows. Returns the number '
  'of tables rewritten.';
