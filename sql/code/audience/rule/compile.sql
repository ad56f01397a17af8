-- Returns the compilation context, which fixes the date of "today" for a whole gather.
create or replace function audience.new_context(as_of date, explain boolean default false) returns audience.context
language plpgsql stable as $$
declare
  time_zone text := (select s.time_zone from audience.settings s);
begin
  if as_of not between '1900-01-01' and '2299-12-31' then
    perform audience.raise_rule_error('as_of', format('%s is out of range', as_of), 'It must be from 1900 to 2299.');
  end if;
  return row(coalesce(as_of, (tq.now() at time zone time_zone)::date), as_of, time_zone, '{}'::text[], 0, explain, false);
end $$;

-- Validates a whole rule and returns its plan node. Rules are validated nowhere else.
create or replace function audience.compile_rule(rule jsonb, context audience.context) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan set jit = off as $$
declare
  max_bytes constant int := 2 * 1024 * 1024;
  counting_context audience.context := context;
begin
  -- Checked before the size, because a number such as 1e100000 is small in jsonb but large as text.
  if exists (
    select from jsonb_path_query(rule, 'strict $.** ? (@.type() == "number")') n where abs(n::numeric) >= 1e200 or scale(n::numeric) > 200)
  then
    perform audience.raise_rule_error('$', 'the rule has a number of more than 200 digits', 'No column type can store such a number.');
  elsif octet_length(rule::text) > max_bytes then
    perform audience.raise_rule_error('$', 'the rule is larger than 2 MiB', 'Put large sets of ids in a list, and of other values in a lookup table.');
  end if;
  -- Named audiences can expand far beyond max_bytes, so their sets are counted before any is compiled.
  if rule @? 'strict $.** ? (exists (@.audience))' then
    counting_context.count_only := true;
    perform audience.compile_set(rule, '$', counting_context, 0);
  end if;
  return (audience.compile_set(rule, '$', context, 0)).node;
end $$;

-- Returns the plan that computes root and the sizes of the nodes in `report`, excluding suppressed clients if `suppress` is true.
-- bitmapworker/internal/plan documents the format.
create or replace function audience.compile_plan(
  root jsonb, context audience.context, report jsonb[] default '{}', suppress boolean default true
) returns jsonb
language plpgsql stable set plan_cache_mode = force_generic_plan set jit = off as $$
declare
  suppression constant jsonb := case when suppress then audience.compile_suppression(context) end;
  plan jsonb := jsonb_build_object(
    'zone', context.time_zone, 'use_index', (select s.use_index from audience.settings s),
    'root', audience.subtract_suppressed(root, suppression, context),
    'report', array(select audience.subtract_suppressed(r.node, suppression, context) from unnest(report) with ordinality r (node, n) order by r.n));
begin
  if context.explain or exists (
    select from unnest(root || report) node where not audience.is_within_population(node, array(select p.id from audience.population p)))
  then
    plan := plan || jsonb_build_object('everybody', audience.compile_population(context));
  end if;
  return plan;
end $$;
