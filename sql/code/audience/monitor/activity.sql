create or replace function audience.activity(out runners bigint, out tasks bigint)
language plpgsql stable security definer as $$
begin
  runners := (select count(*) from tq.live_runner);
  tasks := (select coalesce(sum(b.ready + b.running), 0) from tq.backlog b where b.queue = 'heavy');
end $$;

comment on function audience.activity is
  'Returns the number of live runners and the number of ready or running tasks in the queue heavy.';
