-- Takes up to `room` tasks out of some lanes of one queue, as if they were
-- handed out one by one: by priority, then a task from each process in turn.
-- It deals only whole rounds, or part of one, so it may leave room for another call.
-- The processes that it serves start, and go to the back of the line.
create or replace function tq.take_turns(
  from_queue text, lane_types text[], lane_gates text[], worst_priority int, room int, moment timestamptz
) returns bigint[]
language plpgsql as $$
declare
  taken_ids bigint[];
begin
  with candidate as (
    -- A process with tasks of several types still has one say in a round.
    select turn.*, row_number() over (partition by turn.priority, turn.process_id order by turn.ticket) = 1 as has_say
    from unnest(lane_types, lane_gates) lane (type, gate)
    cross join lateral (
      select t.*
      from tq.turn t
      where t.queue = from_queue and t.type = lane.type and t.gate = lane.gate and t.priority <= worst_priority
      order by t.priority, t.ticket
      limit room
    ) turn
  ),
  ranked as (
    select
      candidate.*,
      room - sum(waiting) over (order by priority) + sum(waiting) over peers as room_left,
      sum(waiting) over peers as wanted,
      count(*) filter (where has_say) over peers as rivals,
      count(*) filter (where has_say) over (peers order by ticket) as place
    from candidate
    window peers as (partition by priority)
  ),
  dealt as (
    select
      process_id, type, lent_priority, gate, ticket, task_ids, first_task_id,
      case when wanted <= room_left then waiting else least(waiting, greatest(room_left / rivals, 1))::int end as tasks,
      nextval('tq.ticket_seq') as next_ticket
    from ranked
    where wanted <= room_left or (has_say and place <= room_left)
    order by priority, ticket
  ),
  -- What is due beyond the tasks that a turn carries.
  further as (
    select dealt.ticket, ready.*
    from dealt
    cross join lateral (
      select array_agg(address) as addresses, array_agg(task_id) as task_ids, max(task_id) as last_task_id
      from (
        select r.ctid as address, r.task_id
        from tq.ready r
        where (r.process_id, r.queue, r.type, r.lent_priority) = (dealt.process_id, from_queue, dealt.type, dealt.lent_priority)
          and r.task_id >= dealt.first_task_id
        order by r.task_id
        limit dealt.tasks - cardinality(dealt.task_ids)
      ) due
    ) ready
    where dealt.tasks > cardinality(dealt.task_ids)
  ),
  no_longer_ready as (
    delete from tq.ready where ctid = any (array(select unnest(addresses) from further))
  ),
  -- A new ticket moves a row in the index anyway, so turns are deleted, and those with tasks left put back.
  lifted as (
    delete from tq.turn t where t.process_id = any (array(select process_id from dealt)) returning t.*
  ),
  put_back as (
    insert into tq.turn
      (process_id, queue, type, lent_priority, priority, gate, task_ids, waiting, first_task_id, ticket, date_queued)
    select
      t.process_id, t.queue, t.type, t.lent_priority, t.priority, '',
      t.task_ids[coalesce(dealt.tasks, 0) + 1:],
      t.waiting - coalesce(dealt.tasks, 0),
      coalesce(further.last_task_id, t.first_task_id),
      case t.queue when from_queue then coalesce(dealt.next_ticket, nextval('tq.ticket_seq')) else t.ticket end,
      case t.queue when from_queue then moment else t.date_queued end
    from lifted t
    left join dealt using (ticket)
    left join further using (ticket)
    where t.waiting > coalesce(dealt.tasks, 0)
  ),
  started as (
    update tq.process p
    set status = 'IN_PROGRESS', date_started = coalesce(p.date_started, moment)
    where p.id = any (array(select process_id from dealt where gate <> ''))
    returning p.id, p.type
  ),
  counted as (
    insert into tq.counted_process (process_id, type, is_running)
    select id, type, true from started where type = any (array(select l.type from tq.process_limit l))
    on conflict (process_id) do update set is_running = true
  )
  select array(
    select unnest(d.task_ids[:d.tasks] || further.task_ids) from dealt d left join further using (ticket) order by d.next_ticket
  )
  into taken_ids;
  return taken_ids;
end $$;
