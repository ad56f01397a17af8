create or replace function tq.fire_schedules() returns int
language plpgsql security definer as $$
declare
  clock_time timestamptz := tq.now();
  due_schedule tq.schedule;
  fired_count int := 0;
begin
  for due_schedule in select * from tq.schedule s where s.date_next <= clock_time for update skip locked loop
    begin
      due_schedule.last_process_id := tq.submit(due_schedule.type, due_schedule.tasks, due_schedule.priority);
      due_schedule.last_error := null;
      fired_count := fired_count + 1;
    exception when others then -- For example a full backlog, which must not block the other schedules.
      due_schedule.last_error := sqlerrm;
    end;
    update tq.schedule s
    set date_next = tq.next_cron(s.cron, s.time_zone, clock_time), last_process_id = due_schedule.last_process_id, last_error = due_schedule.last_error
    where s.name = due_schedule.name;
  end loop;
  return fired_count;
end $$;

comment on function tq.fire_schedules is
  'Submits a process for each due schedule and returns their number. Runs missed during downtime are replaced by a single run.';
