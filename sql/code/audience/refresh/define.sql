create or replace function audience.define(
  name text, rule anycompatible default null, cron text default null, max_age interval default null, min_change numeric default null,
  guard boolean default null, max_change numeric default null, description text default null
) returns void
language plpgsql security definer as $$
declare
  parsed_rule constant jsonb := audience.parse_rule(rule);
  context constant audience.context := audience.new_context(null);
  next_cron_time constant timestamptz := tq.next_cron(cron, context.time_zone, tq.now());
  defined audience.audience;
begin
  if coalesce(name, '') !~ '^[^[:cntrl:]]{1,200}$' then
    perform audience.raise_rule_error('name', 'it must be 1 to 200 characters on one line', 'Rules name the audience by it.');
  elsif max_age < '1 minute' then
    perform audience.raise_rule_error('max_age', format('%s is too short', max_age), 'It must be a minute or more.');
  elsif min_change not between 0 and 1 then
    perform audience.raise_rule_error('min_change', format('%s is not a share', min_change), 'It must be from 0 to 1: 0.01 is 1%.');
  elsif max_change <= 0 or max_change >= 'infinity' then
    perform audience.raise_rule_error('max_change', format('%s is not a share', max_change), 'It must be above 0: 0.3 is 30%.');
  end if;

  -- Only audience.lock_definitions conflicts with this table lock.
  lock table audience.dependency in row exclusive mode;
  if parsed_rule @? 'strict $.** ? (exists (@.audience))' then
    perform audience.lock_audience_graph();
  end if;
  if parsed_rule is not null then
    insert into audience.audience (name, rule, date_created, date_defined) values (name, parsed_rule, tq.now(), tq.now())
    on conflict on constraint audience_name_key do nothing;
  end if;
  defined := audience.find_audience(name);
  update audience.audience a
  set rule = coalesce(parsed_rule, a.rule),
    date_defined = case when parsed_rule <> a.rule then tq.now() else a.date_defined end,
    cron = coalesce(define.cron, a.cron),
    -- An unchanged cron keeps date_cron, so that redefining audiences at startup does not skip a refresh that is due.
    date_cron = case when define.cron = a.cron then a.date_cron else coalesce(next_cron_time, a.date_cron) end,
    max_age = coalesce(define.max_age, a.max_age),
    min_change = coalesce(define.min_change, a.min_change),
    guard = coalesce(define.guard, a.guard),
    max_change = coalesce(define.max_change, a.max_change),
    description = coalesce(define.description, a.description)
  where a.id = defined.id
  returning * into defined;

  if parsed_rule is not null then
    perform audience.compile_definition(name, parsed_rule, context);
    perform audience.record_dependencies(defined);
    delete from audience.held_refresh h where h.audience_id = defined.id and h.rule <> defined.rule;
  end if;
  perform audience.schedule_maintenance();
end $$;

comment on function audience.define is
  'Creates or changes an audience. A null argument leaves that option unchanged. Nothing is published until it is refreshed.';

create or replace function audience.unset(name text, variadic options text[]) returns void
language plpgsql security definer as $$
declare
  optional_columns constant text[] := '{cron,max_age,min_change,description}'::text[];
  target constant audience.audience := audience.find_audience(name);
begin
  if not options <@ optional_columns then
    perform audience.raise_rule_error('options', format('%s cannot be unset', (select min(o) from unnest(options) o where o <> all (optional_columns))),
      format('These can: %s.', array_to_string(optional_columns, ', ')));
  end if;
  update audience.audience a
  set cron = case when 'cron' <> all (options) then a.cron end,
    date_cron = case when 'cron' <> all (options) then a.date_cron end,
    max_age = case when 'max_age' <> all (options) then a.max_age end,
    min_change = case when 'min_change' <> all (options) then a.min_change end,
    description = case when 'description' <> all (options) then a.description end
  where a.id = target.id;
end $$;

comment on function audience.unset is 'Clears any of the options cron, max_age, min_change and description.';

create or replace function audience.drop(name text) returns bigint
language plpgsql security definer as $$
declare
  target audience.audience;
begin
  perform audience.lock_definitions();
  perform audience.lock_audience_graph();
  target := audience.find_audience(name);
  delete from audience.audience a where a.id = target.id;
  insert into audience.dropped (position, audience, audience_id, date_dropped)
  values (audience.allocate_position(), target.name, target.id, tq.now());
  return tq.submit('drop', jsonb_build_array(audience.build_task('show', 'audience.show', '{}')));
end $$;

comment on function audience.drop is
  'Drops an audience and its versions, unless another uses it. Returns the process that removes it from the view in ClickHouse.';
