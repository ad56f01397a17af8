-- Returns the task graph of a gather. At run time, `evaluate` adds parent tasks for its missing inputs.
create or replace function audience.build_gather_tasks(plan jsonb) returns jsonb
language sql stable
return jsonb_build_array(
  audience.build_task('snapshot', 'audience.snapshot', plan),
  audience.build_task('evaluate', 'audience.evaluate', plan, '{snapshot}'));

create or replace function audience.gather(
  rule anycompatible, as_of date default null, priority int default 0, keep boolean default true
) returns bigint
language plpgsql security definer as $$
declare
  parsed_rule constant jsonb := audience.parse_rule(rule);
  context constant audience.context := audience.new_context(as_of);
  plan constant jsonb := audience.compile_plan(audience.compile_rule(parsed_rule, context), context);
begin
  -- The snapshot task is never shared, so its params can include the original rule, which the nightly warm-up reads.
  return tq.submit('gather', jsonb_set_lax(audience.build_gather_tasks(plan || jsonb_build_object('keep', keep)),
    '{0,params,asked}', case when as_of is null then parsed_rule end, true, 'return_target'), priority);
end $$;

comment on function audience.gather is
  'Submits the evaluation of a rule in the current transaction and returns the process id. The members are stored if keep is true.';

create or replace function audience.size(process_id bigint) returns bigint
language plpgsql stable security definer as $$
begin
  return (tq.result(process_id, 'evaluate')->>'size')::bigint;
end $$;

comment on function audience.size is 'Returns the number of clients that a gather matched, or null if it has not completed.';

create or replace procedure audience.count(rule anycompatible, as_of date default null, inout size bigint default null)
language plpgsql as $$
declare
  process_id bigint;
begin
  call tq.use_read_committed();
  -- A count need not survive a crash, so the commit is asynchronous unless the caller has written something.
  if pg_catalog.pg_current_xact_id_if_assigned() is null then
    set local synchronous_commit = off;
  end if;
  process_id := audience.gather(rule, as_of, keep => false);
  call tq.wait(process_id);
  size := audience.size(process_id);
end $$;

comment on procedure audience.count is
  'Counts the clients that match a rule. It commits while it waits, so call it outside a transaction block.';

create or replace function audience.stored_members(process_id bigint) returns uuid
language plpgsql stable security definer as $$
begin
  return (tq.result(process_id, 'evaluate')->>'set')::uuid;
end $$;

comment on function audience.stored_members is 'Returns the id in audience.stored_set of the members that a completed gather stored.';
