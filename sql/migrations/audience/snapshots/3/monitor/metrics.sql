create or replace function audience.metrics() returns table (name text, help text, labels jsonb, value float8)
language plpgsql stable security definer as $$
declare
  since constant timestamptz := tq.now() - interval '5 minutes';
  -- Bounds the cost of a scrape on a busy queue.
  max_processes constant int := 5000;
begin
  return query
  select m.name, m.help, jsonb_build_object('queue', b.queue), m.value
  from tq.backlog b,
    lateral (values
      ('queue_ready', 'Tasks that wait for a slot.', b.ready::float8),
      ('queue_running', 'Tasks that are running.', b.running),
      ('queue_max_running', 'The most tasks that may run.', coalesce(b.max_running::float8, 'infinity')),
      ('queue_paused', '1 if the queue is paused.', b.is_paused::int),
      ('queue_oldest_wait_seconds', 'The longest that a process has waited in the queue.', coalesce(date_part('epoch', b.longest_wait), 0))
    ) m (name, help, value);

  return query
  with process as (
    select p.id, p.type, p.status from tq.process p where p.date_created >= since order by p.date_created desc limit max_processes
  ), task as (
    select t.type, t.queue, t.status, t.served_by, t.queue_time, t.run_time
    from process p cross join lateral (select * from tq.task_time x where x.process_id = p.id offset 0) t
  )
  select 'recent_processes', 'Processes of the last five minutes.', jsonb_build_object('type', p.type, 'status', p.status), count(*)::float8
  from process p group by p.type, p.status
  union all
  select 'recent_tasks', 'Completed tasks of the last five minutes, by what served them: a handler, a shared leader or the cache.',
    jsonb_build_object('type', t.type, 'served_by', t.served_by), count(*)
  from task t where t.status = 'COMPLETED' group by t.type, t.served_by
  union all
  select timed.name, timed.help, jsonb_build_object('queue', timed.queue, 'percentile', at.percentile::text), at.seconds
  from (
    select m.name, m.help, t.queue, percentile_cont('{0.5,0.95,1}'::float8[]) within group (order by date_part('epoch', m.time)) as seconds
    from task t,
      lateral (values
        ('recent_queue_seconds', 'How long the tasks of the last five minutes waited for a slot.', t.queue_time),
        ('recent_execution_seconds', 'How long the tasks of the last five minutes ran.', t.run_time)
      ) m (name, help, time)
    where t.served_by = 'handler' and t.status <> 'NEW'
    group by m.name, m.help, t.queue
  ) timed, unnest('{50,95,100}'::int[], timed.seconds) at (percentile, seconds);

  return query
  select m.name, m.help, jsonb_build_object('destination', d.destination), m.value
  from (
    select s.destination, max(s.lag) as lag, count(*) filter (where s.status in ('failing', 'disabled')) as failing
    from audience.delivery_status s group by s.destination
  ) d,
    lateral (values
      ('delivery_lag_seconds', 'The age of the oldest version that has not been delivered to a destination.', coalesce(date_part('epoch', d.lag), 0)),
      ('delivery_failing', 'The audiences whose last delivery to a destination failed.', d.failing)
    ) m (name, help, value);

  return query values
    ('runners', 'Runners that are up.', '{}'::jsonb, (select count(*) from tq.live_runner)::float8),
    ('failing_chores', 'Chores, such as the watchdog, whose last run failed.', '{}', (select count(c.last_error) from tq.chore c)),
    ('held_refreshes', 'Refreshes that wait for approval.', '{}', (select count(*) from audience.held_refresh)),
    ('clients', 'Clients that have a number.', '{}', (select d.size from audience.dictionary d)),
    ('stored_bytes', 'The size of the sets stored in ClickHouse.', '{}', (select coalesce(sum(s.bytes), 0) from audience.stored_set s));
end $$;

comment on function audience.metrics is 'Returns the gauges that the /metrics endpoint serves.';
