-- Publishing locks audiences in the order of their ids, then audience.publication_state, and
-- the queue last: a caller's open transaction may hold the first two, and must not
-- block the queue through a publisher that waits for it.
--
-- A draft is the JSON of the Go type publish.draft. Its keys "look" and "suppression_look" are snapshot tokens,
-- and "ticket" is a token's value of audience.snapshot_sequence.

-- Returns an audience's current version, the base of its next delta, as the JSON of the Go type publish.Head.
create or replace function audience.get_head(audience_id int) returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_build_object('audience_id', a.id, 'audience', a.name, 'inputs', a.inputs, 'version', a.version,
      'size', v.size, 'members_set', v.members_set, 'patches', s.summary->'patches', 'position', v.position,
      'bytes', s.bytes + coalesce(base_set.bytes, 0))
    from audience.audience a
    left join audience.version v on v.audience_id = a.id and v.version = a.version
    left join audience.stored_set s on s.id = v.members_set
    left join audience.stored_set base_set on base_set.id = (s.summary->>'patches')::uuid
    where a.id = get_head.audience_id);
end $$;

-- Allocates the next position of the change feed. The row stays locked until commit, so positions are in commit order.
create or replace function audience.allocate_position() returns bigint
language plpgsql as $$
declare
  allocated bigint;
begin
  update audience.publication_state p set position = p.position + 1 returning p.position into allocated;
  notify audience_published;
  return allocated;
end $$;

-- Aborts the transaction if the attempt has lost its lease, and otherwise makes its commit synchronous.
create or replace function audience.check_lease(task_id bigint, attempt int) returns void
language plpgsql as $$
begin
  perform audience.flush_commit();
  if not tq.holds(task_id, attempt) then
    raise object_not_in_prerequisite_state using
      message = format('attempt %s no longer holds task %s', attempt, task_id), hint = 'It was cancelled, or its lease ended.';
  end if;
end $$;

-- Publishes a delta as the next version of an audience, which the caller has locked.
create or replace function audience.add_version(audience_id int, delta jsonb, cause text, rule jsonb, as_of date, process_id bigint)
returns void
language plpgsql as $$
begin
  perform audience.record_set(entry) from jsonb_array_elements(delta->'sets') entry;
  with incremented as (
    update audience.audience a set version = a.version + 1, inputs = null where a.id = add_version.audience_id
    returning a.id, a.name, a.version
  )
  insert into audience.version (
    audience_id, audience, version, size, entered, exited, members_set, entered_set, exited_set,
    cause, rule, as_of, process_id, date_published, position)
  select a.id, a.name, a.version, d.size, d.entered, d.exited, d.members_set, d.entered_set, d.exited_set,
    add_version.cause, add_version.rule, add_version.as_of, add_version.process_id, tq.now(), audience.allocate_position()
  from incremented a, jsonb_populate_record(null::audience.version, delta) d;
end $$;

-- Decides the next step of a refresh from its draft. outcome is null unless next_action is finish.
-- reason explains the outcomes "too small" and "held", and the action fail.
create or replace function audience.decide_refresh(
  refreshed audience.audience, process_id bigint, draft jsonb,
  out next_action audience.refresh_action, out outcome audience.refresh_outcome, out reason text
)
language plpgsql stable as $$
declare
  request constant jsonb := draft->'request';
  is_approval constant boolean := request ? 'approved';
  is_forced constant boolean := is_approval or (request->'force')::boolean;
  changed_count constant bigint := (draft #> '{delta,entered}')::bigint + (draft #> '{delta,exited}')::bigint;
  last_size constant bigint := (select v.size from audience.version v where v.audience_id = refreshed.id and v.version = refreshed.version);
  round_count int;
begin
  next_action := 'finish';
  if refreshed.last_process_id = process_id then
    -- An earlier attempt committed, and ended before it reported.
    outcome := case when exists (select from audience.version v where v.audience_id = refreshed.id and v.process_id = decide_refresh.process_id)
      then 'published' else 'unchanged' end::audience.refresh_outcome;
  elsif is_approval and not exists (
    select from audience.held_refresh h where h.audience_id = refreshed.id and h.sequence_number >= (request->'ticket')::bigint and h.rule = refreshed.rule)
  then
    outcome := 'superseded';
  elsif not is_approval and (case
    when refreshed.last_as_of is distinct from (request->>'as_of')::date then refreshed.last_process_id > process_id
    else refreshed.seen_from > (draft->'first_ticket')::bigint and not is_forced
  end) then
    outcome := 'superseded';
  elsif not is_approval and ((draft #> '{look,ticket}')::bigint < refreshed.seen_until or draft #> '{look,rule}' <> refreshed.rule) then
    -- Two refreshes overlapped, or the rule changed, so this snapshot may be the older one.
    next_action := 'retry_snapshot';
    round_count := (draft->'snapshot_rounds')::int;
  elsif (draft #> '{suppression_look,suppression}')::bigint <> audience.suppression_version()
    or (draft #> '{suppression_look,ticket}')::bigint < (select p.suppression_sequence_number from audience.publication_state p)
  then
    next_action := 'retry_suppression';
    round_count := (draft->'suppression_rounds')::int;
  elsif (draft #> '{delta,base}')::int <> refreshed.version then
    next_action := 'recompute_delta';
  elsif changed_count = 0 and refreshed.version > 0 then
    outcome := 'unchanged';
  elsif not is_forced and changed_count < refreshed.min_change * last_size then
    outcome := 'too small';
    reason := format('%s of %s clients would change, which is less than min_change', changed_count, last_size);
  elsif not draft->'delta' ? 'sets' then
    next_action := 'store_delta';
  else
    if not is_forced and (request->'background')::boolean then
      reason := audience.get_hold_reason(refreshed, last_size, draft);
    end if;
    outcome := case when reason is null then 'published' else 'held' end::audience.refresh_outcome;
  end if;

  if round_count >= (select s.max_refresh_rounds from audience.settings s) then
    next_action := 'fail';
    reason := format('the audience or the suppression lists changed during this refresh %s times in a row (max_refresh_rounds); '
      'the current version is unchanged', round_count);
  end if;
end $$;

-- Applies the decision of audience.decide_refresh. result holds the outcome, the reason and the version that is then current.
create or replace function audience.conclude_refresh(
  task_id bigint, attempt int, process_id bigint, draft jsonb, out next_action audience.refresh_action, out result jsonb
)
language plpgsql security definer as $$
declare
  request constant jsonb := draft->'request';
  as_of constant date := (request->>'as_of')::date;
  snapshot_number constant bigint := coalesce(request->'ticket', draft #> '{look,ticket}')::bigint;
  refreshed audience.audience;
  decision record;
begin
  select * into refreshed from audience.audience a where a.id = (request->'audience_id')::int for no key update;
  if not found then
    raise undefined_object using message = 'the audience has been dropped', hint = 'audience.dropped says when.';
  end if;
  if draft->'delta' ? 'sets' then
    perform from audience.publication_state for no key update;
  end if;
  decision := audience.decide_refresh(refreshed, process_id, draft);

  if decision.outcome in ('published', 'held') and refreshed.last_process_id is distinct from process_id and request @> '{"force": false}' then
    -- A destination may have subscribed since the refresh was submitted.
    perform audience.check_rewind(refreshed, as_of, p.date_created) from tq.process p where p.id = conclude_refresh.process_id;
  end if;
  if decision.outcome in ('published', 'unchanged', 'too small', 'held') then
    perform audience.request_content_check(array(select s.id from audience.subscription s where s.audience_id = refreshed.id));
  end if;

  if decision.outcome = 'held' then
    perform audience.hold_refresh(refreshed, decision.reason, process_id, draft);
    perform audience.check_lease(task_id, attempt);
  elsif decision.outcome in ('published', 'unchanged', 'too small') and refreshed.last_process_id is distinct from process_id then
    if decision.outcome = 'published' then
      perform audience.add_version(refreshed.id, draft->'delta',
        case when request ? 'approved' then 'approval' else 'refresh' end, refreshed.rule, as_of, process_id);
    end if;
    update audience.audience a
    set date_refreshed = coalesce((request->>'date_held')::timestamptz, tq.now()), last_process_id = process_id, last_as_of = as_of,
      seen_from = snapshot_number, seen_until = nextval('audience.snapshot_sequence'),
      inputs = case decision.outcome when 'too small' then a.inputs else draft->>'inputs' end
    where a.id = refreshed.id;
    delete from audience.held_refresh h where h.audience_id = refreshed.id and h.sequence_number <= snapshot_number;
    perform audience.check_lease(task_id, attempt);
  else
    -- Only a row lock was taken, so the commit need not wait for the WAL flush.
    perform set_config('synchronous_commit', 'off', true);
  end if;
  next_action := decision.next_action;
  result := audience.get_head(refreshed.id) || jsonb_build_object('outcome', decision.outcome, 'reason', decision.reason);
end $$;
