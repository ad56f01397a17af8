-- Returns the task graph that removes suppressed clients from every current version. When "suppress"
-- has completed, their exits are published and the members view is up to date.
create or replace function audience.build_suppression_tasks() returns jsonb
language sql stable
return jsonb_build_array(
  audience.build_task('prepare', 'audience.prepare_suppression', '{}'),
  audience.build_task('suppress', 'audience.suppress', '{}', '{prepare}'));

-- Changes share one process until it takes its snapshot of the lists. It cannot do so while one
-- of the changes is uncommitted, because prepare_suppression needs the row that is locked here.
create or replace function audience.enforce_suppression() returns bigint
language plpgsql security definer as $$
declare
  pending_process_id bigint;
begin
  -- At these levels, locking a row that another transaction has updated would abort the caller's.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    return tq.submit('suppress', audience.build_suppression_tasks(), priority => -10);
  end if;
  select r.process_id into pending_process_id from audience.suppression_request r for update;
  if not exists (select from tq.process p where p.id = pending_process_id and p.date_finished is null) then
    pending_process_id := tq.submit('suppress', audience.build_suppression_tasks(), priority => -10);
    update audience.suppression_request r set process_id = pending_process_id;
  end if;
  return pending_process_id;
end $$;

comment on function audience.enforce_suppression is
  'Returns a process after which no current version holds a client who is suppressed now. Changes to suppression start one by themselves.';

-- Returns the plan and snapshot token of the suppressed clients.
create or replace function audience.prepare_suppression(process_id bigint) returns jsonb
language plpgsql security definer as $$
declare
  context constant audience.context := audience.new_context(null);
begin
  update audience.suppression_request r set process_id = null where r.process_id = prepare_suppression.process_id;
  return jsonb_build_object(
    'plan', jsonb_build_object('zone', context.time_zone, 'use_index', (select s.use_index from audience.settings s),
      'root', coalesce(audience.compile_suppression(context), '{}')),
    'look', jsonb_build_object('ticket', nextval('audience.snapshot_sequence'), 'suppression', audience.suppression_version()));
end $$;

-- Decides the next step of a task that needs the suppressed clients. It has taken round_count snapshots of them, the last
-- at the suppression version snapshot_version. The limit keeps a stream of opt-outs from starving the task.
create or replace function audience.decide_suppression(round_count int, snapshot_version bigint) returns audience.suppression_action
language plpgsql stable security definer as $$
begin
  return case
    when audience.compile_suppression(audience.new_context(null)) is null then 'skip'
    when round_count = 0 then 'take_snapshot'
    when snapshot_version <> audience.suppression_version() and round_count < (select s.max_suppression_rounds from audience.settings s)
      then 'take_snapshot'
    else 'evaluate'
  end::audience.suppression_action;
end $$;

-- Returns whether the current versions need a suppression pass for the digest `inputs`. After this commits, a refresh can publish
-- only with a new snapshot of suppression: an earlier one may be of older data than `inputs`, whatever its sequence number.
create or replace function audience.begin_suppression(inputs text) returns boolean
language plpgsql security definer as $$
begin
  update audience.publication_state p
  set suppression_inputs = inputs, suppression_sequence_number = nextval('audience.snapshot_sequence'), enforced_inputs = null
  where p.suppression_inputs is distinct from inputs;
  return (select p.enforced_inputs is null from audience.publication_state p);
end $$;

create or replace function audience.end_suppression(inputs text) returns void
language plpgsql security definer as $$
begin
  update audience.publication_state p set enforced_inputs = inputs where p.suppression_inputs = inputs;
  -- A platform's file omits a suppressed client's contacts even where a member shares them, and no version records that.
  perform audience.request_content_check(array(
    select s.id from audience.subscription s join audience.destination d on d.id = s.destination_id
    where d.options ? 'for' and s.suppression_version < audience.suppression_version()));
end $$;

-- Publishes a batch of deltas that hold only exits. Returns the ids of the audiences whose version is no longer the delta's base.
create or replace function audience.publish_exits(task_id bigint, attempt int, process_id bigint, deltas jsonb) returns int[]
language plpgsql security definer as $$
declare
  delta jsonb;
  latest audience.current_version;
  conflicting_ids int[] := '{}'::int[];
begin
  perform from audience.audience a
  where a.id in (select (d->'audience_id')::int from jsonb_array_elements(deltas) d)
  order by a.id for no key update;

  for delta in select jsonb_array_elements(deltas) loop
    select * into latest from audience.current_version v where v.audience_id = (delta->'audience_id')::int;
    if latest.version = (delta->'base')::int then
      perform audience.add_version(latest.audience_id, delta, 'suppression', latest.rule, latest.as_of, process_id);
    elsif found then
      conflicting_ids := conflicting_ids || latest.audience_id;
    end if;
  end loop;
  perform audience.check_lease(task_id, attempt);
  return conflicting_ids;
end $$;
