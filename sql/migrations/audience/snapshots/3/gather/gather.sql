-- The graph of a gather. `evaluate` adds the scans and matches that it lacks.
create or replace function audience.gather_tasks(plan jsonb) returns jsonb
language sql stable
return jsonb_build_array(
  audience.task('snapshot', 'audience.snapshot', plan),
  audience.task('evaluate', 'audience.evaluate', plan, '{snapshot}'));

create or replace function audience.gather(
  rule anycompatible, as_of date default null, priority int default 0, keep boolean default true
) returns bigint
language plpgsql security definer as $$
declare
  parsed_rule constant jsonb := audience.parse_rule(rule);
  context constant audience.context := audience.new_context(as_of);
  plan constant jsonb := audience.compile_plan(audience.compile_rule(parsed_rule, context), context);
begin
  -- The snapshot is never shared, so it can carry the rule as it was asked, for the night's warm-up.
  return tq.submit('gather', jsonb_set_lax(audience.gather_tasks(plan || jsonb_build_object('keep', keep)),
    '{0,params,asked}', case when as_of is null then parsed_rule end, true, 'return_target'), priority);
end $$;

comment on function audience.gather is
  'Starts computing a rule, as part of your transaction, and returns the id of the process. Its members are stored if keep is true.';

create or replace function audience.size(process_id bigint) returns bigint
language plpgsql stable security definer as $$
begin
  return (tq.result(process_id, 'evaluate')->>'size')::bigint;
end $$;

comment on function audience.size is 'The number of clients that a gather found, or null until it has completed.';

create or replace procedure audience.count(rule anycompatible, as_of date default null, inout size bigint default null)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  -- A count is of no use after a crash, so its commit waits for the disk only if the caller has written something.
  if pg_catalog.pg_current_xact_id_if_assigned() is null then
    set local synchronous_commit = off;
  end if;
  process_id := audience.gather(rule, as_of, keep => false);
  call tq.wait(process_id);
  size := audience.size(process_id);
end $$;

comment on procedure audience.count is 'Counts the clients who meet a rule. It commits as it waits, so it needs autocommit.';

create or replace function audience.stored_members(process_id bigint) returns uuid
language plpgsql stable security definer as $$
begin
  return (tq.result(process_id, 'evaluate')->>'set')::uuid;
end $$;

comment on function audience.stored_members is 'The id in audience.stored_set of the members that a completed gather kept.';

create or replace function audience.activity(out runners bigint, out tasks bigint)
language plpgsql stable security definer as $$
begin
  runners := (select count(*) from tq.live_runner);
  tasks := (select coalesce(sum(b.ready + b.running), 0) from tq.backlog b where b.queue = 'heavy');
end $$;

comment on function audience.activity is 'How many runners are up, and how many scans are waiting or running.';
