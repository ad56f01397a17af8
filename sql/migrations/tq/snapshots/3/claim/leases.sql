-- A tq.lease row covers a block of 64 consecutive task ids, with one bit per task. These functions map ids to blocks and bits.
create or replace function tq.get_lease_block(task_id bigint) returns bigint
language sql immutable
return task_id / 64;

create or replace function tq.get_lease_bit(task_id bigint) returns bigint
language sql immutable
return 1::bigint << (task_id % 64)::int;

create or replace function tq.build_lease_bitmaps(task_ids bigint[]) returns table (block bigint, tasks bigint)
language sql immutable
begin atomic
  select tq.get_lease_block(id), bit_or(tq.get_lease_bit(id)) from unnest(task_ids) id group by 1;
end;

create or replace view tq.running_task as
select l.block * 64 + n as task_id
from tq.lease l
cross join generate_series(0, 63) n
where l.tasks & tq.get_lease_bit(n) <> 0;

create or replace view tq.queue_load as
select q.*, (select coalesce(sum(bit_count(l.tasks::bit(64))::int), 0) from tq.lease l where l.queue = q.name) as running
from tq.queue q;

-- Deletes the leases of task_ids, which frees their slots. If new_end is not null, it renews them until new_end instead.
create or replace function tq.end_leases(task_ids bigint[], new_end timestamptz default null) returns void
language plpgsql as $$
begin
  with split as (
    select l.*, l.tasks & ending.tasks as ended, l.tasks & ~ending.tasks as kept
    from tq.build_lease_bitmaps(task_ids) ending
    cross join lateral (select ctid as row_id, * from tq.lease where block = ending.block offset 0) l
    where l.tasks & ending.tasks <> 0
  ),
  removed as (
    delete from tq.lease where ctid = any (array(select row_id from split))
  )
  insert into tq.lease (block, tasks, queue, runner, date_started, date_ends)
  select block, kept, queue, runner, date_started, date_ends from split where kept <> 0
  union all
  select block, ended, queue, runner, date_started, new_end from split where new_end is not null;
end $$;

-- Copies the attempt number, runner and start time of running tasks from tq.lease to tq.task_record, and deletes the leases.
create or replace function tq.end_attempts(running_ids bigint[]) returns void
language plpgsql as $$
begin
  update tq.task_record r
  set (attempt, runner, date_started) = (select t.attempt, t.runner, t.date_started from tq.task t where t.id = r.id)
  where r.id = any (running_ids);
  perform tq.end_leases(running_ids);
end $$;
