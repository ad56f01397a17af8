-- Submits the task graph of a refresh. `prepare` compiles the rule when it runs, so a refresh that is
-- deferred to the night window uses the date, lists and definition of that time.
create or replace function audience.submit_refresh(type text, request jsonb, priority int, deadline timestamptz default null)
returns bigint
language plpgsql as $$
begin
  return tq.submit(type, jsonb_build_array(
    audience.build_task('prepare', 'audience.prepare', request),
    audience.build_task('publish', 'audience.publish', request, '{prepare}')
  ), priority, deadline, case when deadline > tq.now() + interval '24 hours' then audience.get_next_night_start(tq.now()) end);
end $$;

-- Rejects an as_of that would rewind an audience to which a destination subscribes: one that is before the day
-- of date_submitted, and also before the as_of of the last refresh, if that had one.
create or replace function audience.check_rewind(refreshed audience.audience, as_of date, date_submitted timestamptz) returns void
language plpgsql stable as $$
declare
  earliest constant date := least(refreshed.last_as_of, (select (date_submitted at time zone s.time_zone)::date from audience.settings s));
  destinations text;
begin
  if as_of < earliest then
    destinations := audience.list_subscribers(refreshed.id);
  end if;
  if destinations is not null then
    raise check_violation using
      message = format('as_of %s is before %s, and would rewind audience "%s", which is delivered to %s', as_of, earliest, refreshed.name, destinations),
      hint = 'Count or export the rule as of that day instead. To deliver that day''s members, refresh with force.';
  end if;
end $$;

create or replace function audience.refresh(
  name text, as_of date default null, force boolean default false, priority int default null, deadline timestamptz default null
) returns bigint
language plpgsql security definer as $$
declare
  refreshed constant audience.audience := audience.find_audience(name);
  request constant jsonb := jsonb_build_object(
    'audience_id', refreshed.id, 'as_of', (audience.new_context(as_of)).as_of, 'force', force is true, 'background', deadline is not null);
begin
  if force is not true then
    perform audience.check_rewind(refreshed, as_of, tq.now());
  end if;
  if deadline is null then
    return audience.submit_refresh('refresh', request, coalesce(priority, 10));
  end if;
  return audience.submit_refresh('auto_gather', request, coalesce(priority, 100), deadline);
end $$;

comment on function audience.refresh is
  'Starts a refresh, as part of your transaction, and returns its process. With a deadline it runs in the background, under the guard. '
  'force overrules min_change and the guard, and lets as_of rewind an audience that is delivered.';

create or replace function audience.outcome(process_id bigint) returns table (outcome text, version int, size bigint, reason text)
language plpgsql stable security definer as $$
begin
  return query
  select r.outcome, r.version, r.size, r.reason
  from jsonb_to_record(tq.result(process_id, 'publish')) r (outcome text, version int, size bigint, reason text);
end $$;

comment on function audience.outcome is
  'The outcome of a refresh (published, unchanged, too small, held or superseded), and the version that was current after it.';

-- Returns the plan, base version and snapshot token of a refresh. The token's sequence number precedes the runner's snapshot.
create or replace function audience.prepare_refresh(request jsonb) returns jsonb
language plpgsql stable security definer as $$
declare
  context constant audience.context := audience.new_context((request->>'as_of')::date);
  refreshed audience.audience;
  root jsonb;
begin
  select * into refreshed from audience.audience a where a.id = (request->'audience_id')::int;
  if not found then
    raise undefined_object using message = 'the audience has been dropped', hint = 'audience.dropped says when.';
  end if;
  root := case when request ? 'approved' then jsonb_build_object('stored', request->'approved')
    else audience.compile_definition(refreshed.name, refreshed.rule, context) end;
  return jsonb_build_object(
    'plan', audience.compile_plan(root, context),
    'base', audience.get_head(refreshed.id),
    'look', jsonb_build_object(
      'ticket', nextval('audience.snapshot_sequence'),
      'suppression', audience.suppression_version(),
      'rule', refreshed.rule,
      'sources', case when request @> '{"background": true}' then jsonb_path_query_array(root, 'strict $.**.source.id', silent => true) end));
end $$;

-- The limits that a runner with core_count cores applies to its refreshes. Each evaluation can use every core,
-- so max_evaluations leaves some for gathers.
create or replace function audience.get_refresh_limits(core_count int, out max_evaluations int, out yield_timeout interval)
language plpgsql stable security definer as $$
begin
  select greatest(floor(core_count * s.refresh_concurrency_per_core)::int, 1), s.refresh_yield_timeout
  into max_evaluations, yield_timeout
  from audience.settings s;
end $$;
