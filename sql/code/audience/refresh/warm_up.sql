-- Reads each gather's rule from the params of its first task, so that the statistics add no write to a gather.
create or replace view audience.condition_usage as
select node as condition, sum(gathered.times)::bigint as times
from (
  select t.params->'asked' as rule, count(*) as times
  from tq.process p join tq.task_record t on t.process_id = p.id
  where p.type = 'gather' and p.date_created > tq.now() - interval '14 days' and t.params ? 'asked'
  group by 1
) gathered, audience.list_rule_nodes(gathered.rule) node
where node ? 'source'
group by node;

comment on view audience.condition_usage is 'How often each condition was gathered, with no as_of, in the last 14 days.';

-- Runs at 02:00 to count the most frequent conditions for the new day, which builds
-- their index segments. It runs again two hours later with stop, to cancel the unfinished ones.
create or replace function audience.warm_up(stop boolean) returns int
language plpgsql security definer as $$
declare
  max_time constant interval := '2 hours'::interval;
  context constant audience.context := audience.new_context(null);
  max_conditions constant int := (select s.warm_up_conditions from audience.settings s);
  gathered jsonb;
  graphs jsonb[] := '{}'::jsonb[];
begin
  if stop then
    return (select count(tq.cancel(c.process_id)) from tq.counted_process c where c.type = 'warm_up');
  elsif max_conditions = 0 or (tq.now() at time zone context.time_zone)::time not between '02:00' and '02:00'::time + max_time then
    return 0; -- disabled, or a late firing after downtime
  end if;

  for gathered in select c.condition from audience.condition_usage c order by c.times desc, c.condition loop
    begin
      graphs := graphs || audience.build_gather_tasks(audience.compile_plan(audience.compile_rule(gathered, context), context));
    exception when invalid_parameter_value then
      continue; -- its source or column was removed
    end;
    exit when cardinality(graphs) = max_conditions;
  end loop;
  if graphs <> '{}' then
    perform tq.submit_many('warm_up', graphs, priority => 200);
    perform tq.submit('start_or_stop_warm_up', jsonb_build_array(audience.build_task('stop', 'audience.warm_up', '{"stop": true}')),
      start_at => tq.now() + max_time);
  end if;
  return cardinality(graphs);
end $$;

create or replace function audience.schedule_warm_up() returns void
language plpgsql as $$
begin
  perform tq.schedule('audience.warm_up', '0 2 * * *', 'start_or_stop_warm_up',
    jsonb_build_array(audience.build_task('start', 'audience.warm_up', '{}')), s.time_zone)
  from audience.settings s;
end $$;

select audience.schedule_warm_up();

create or replace function audience.reschedule_for_time_zone() returns trigger
language plpgsql security definer as $$
begin
  perform audience.schedule_warm_up();
  update audience.audience a set date_cron = tq.next_cron(a.cron, new.time_zone, tq.now()) where a.date_cron > tq.now();
  return null;
end $$;

create or replace trigger reschedule_for_time_zone after update of time_zone on audience.settings
for each row when (old.time_zone <> new.time_zone) execute function audience.reschedule_for_time_zone();
