-- Stores entries in audience.list_request for a runner, which normalizes them and writes them to ClickHouse. They are not passed
-- in task params, which are retained as long as the task.
create or replace function audience.request_list_change(
  name text, entries text[], kind text, country text, replaces boolean, suppress boolean, force boolean
) returns bigint
language plpgsql security definer as $$
declare
  max_entries constant int := 5000000;
  request_id bigint;
begin
  if name is null or entries is null then
    raise null_value_not_allowed using
      message = 'a list needs a name and an array of entries', hint = 'An empty list is ''{}''. array_agg of no rows is null.';
  elsif cardinality(entries) > max_entries then
    raise invalid_parameter_value using
      message = format('an array holds at most %s entries of a list', max_entries), hint = 'Add them in parts, or use muster list put.';
  elsif kind <> all ('{id,phone,email,md5,sha256,sha512}') then
    raise invalid_parameter_value using
      message = format('unknown kind "%s"', kind), hint = 'The kinds are id, phone, email, md5, sha256 and sha512.';
  elsif not replaces then
    perform audience.find_list(name);
  end if;
  insert into audience.list_request (list_name, entries, kind, country, replaces, suppress, force, date_created)
  values (name, entries, kind, country, replaces, suppress is true, force is true, tq.now())
  returning id into request_id;
  return request_id;
end $$;

-- Returns the process that will read the pending additions. Submits one unless there is one that has not read them yet.
create or replace function audience.join_list_intake() returns bigint
language plpgsql as $$
declare
  intake_process_id bigint;
begin
  select i.process_id into intake_process_id from audience.list_intake i for no key update;
  if not exists (select from tq.process p where p.id = intake_process_id and p.date_finished is null) then
    intake_process_id := tq.submit('list', jsonb_build_array(audience.build_task('add', 'audience.add_to_lists', '{}')));
    update audience.list_intake set process_id = intake_process_id;
  end if;
  return intake_process_id;
end $$;

-- Submits a process for the pending additions if theirs has failed.
create or replace function audience.resume_additions() returns void
language plpgsql as $$
begin
  if exists (select from audience.list_request r where r.entries is not null and not r.replaces) then
    perform audience.join_list_intake();
  end if;
end $$;

-- The chore that assigns a process to the additions that audience.dispatch_list_request left without one,
-- and a new one to those whose process ended without storing them at least a minute ago.
create or replace function audience.dispatch_additions() returns void
language plpgsql as $$
declare
  request_ids constant bigint[] := array(
    select r.id from audience.list_request r
    where r.entries is not null and not r.replaces and not exists (
      select from tq.process p where p.id = r.process_id and coalesce(p.date_finished > tq.now() - interval '1 minute', true))
    for no key update skip locked);
  intake_process_id bigint;
begin
  if request_ids <> '{}' then
    intake_process_id := audience.join_list_intake();
    update audience.list_request r set process_id = intake_process_id where r.id = any (request_ids);
  end if;
end $$;

create or replace function audience.dispatch_list_request() returns trigger
language plpgsql security definer as $$
declare
  assigned_process_id bigint;
begin
  -- At these levels, updating audience.list_intake or submitting a process could abort the caller with a serialization failure.
  if not new.replaces and current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    return null;
  end if;
  assigned_process_id := case
    when new.replaces then tq.submit('list', jsonb_build_array(audience.build_task('put', 'audience.put_list', to_jsonb(new.id))))
    else audience.join_list_intake() end;
  update audience.list_request r set process_id = assigned_process_id where r.id = new.id;
  return null;
end $$;

-- The trigger is deferred to commit, so that a caller's open transaction does not block other additions.
drop trigger if exists dispatch on audience.list_request;
create constraint trigger dispatch after insert on audience.list_request
deferrable initially deferred for each row execute function audience.dispatch_list_request();

-- Detaches process_id from audience.list_intake, so that later additions get a new process. Waits for additions that are
-- committing.
create or replace function audience.close_list_intake(process_id bigint) returns void
language plpgsql security definer as $$
begin
  update audience.list_intake i set process_id = null where i.process_id = close_list_intake.process_id;
end $$;

-- Stores a request's receipt or error. Raises an error if another attempt already has, which rolls back this attempt's change to
-- the list.
create or replace function audience.finish_list_request(request_id bigint, receipt jsonb, error text, hint text) returns void
language plpgsql security definer as $$
begin
  update audience.list_request r
  set entries = null, receipt = finish_list_request.receipt, error = finish_list_request.error, hint = finish_list_request.hint
  where r.id = request_id and r.entries is not null;
  if not found then
    raise serialization_failure using message = format('list request %s is already finished', request_id);
  end if;
end $$;

-- Returns the process to wait for and, once the entries are stored, the receipt. Raises the request's error if it was rejected.
create or replace function audience.get_list_request_progress(request_id bigint, out process_id bigint, out receipt jsonb)
language plpgsql stable security definer as $$
declare
  request record;
begin
  select r.process_id, r.receipt, r.error, r.hint into strict request from audience.list_request r where r.id = request_id;
  if request.error is not null then
    raise invalid_parameter_value using message = request.error, hint = coalesce(request.hint, 'The list is unchanged.');
  end if;
  receipt := request.receipt;
  process_id := coalesce((receipt->'process_id')::bigint, request.process_id);
end $$;

create or replace procedure audience.await_list_request(
  request_id bigint, inout rows bigint, inout matched bigint, inout unmatched bigint, inout invalid bigint
)
language plpgsql as $$
declare
  progress record;
begin
  commit;
  call tq.use_read_committed();
  loop
    progress := audience.get_list_request_progress(request_id);
    if progress.process_id is null then -- audience.dispatch_additions has not run yet.
      perform pg_catalog.pg_sleep(0.05);
      continue;
    end if;
    call tq.wait(progress.process_id);
    exit when progress.receipt is not null;
  end loop;
  select r.rows, r.matched, r.unmatched, r.invalid into rows, matched, unmatched, invalid from audience.get_list_report(progress.receipt) r;
end $$;
