-- The privileges of each role. A role includes those of lower rank; anything not listed is restricted to the schema owner. An
-- upgrade only grants, so that users' own grants are preserved. To remove a privilege, revoke it in a migration.
create or replace view tq.privilege (rank, role, privilege) as
values
  (1, 'reader', 'usage on schema tq'),
  (1, 'reader', 'select on tq.task, tq.task_time, tq.queue, tq.process_limit, tq.closed_type, '
    'tq.setting, tq.runner, tq.live_runner, tq.chore, tq.backlog, tq.schema_version'),
  (1, 'reader', 'execute on routine tq.now, tq.next_cron, tq.result, tq.wait, tq.has_completed, tq.sleep_with_backoff, '
    'tq.get_lease_block, tq.get_lease_bit, tq.can_read_payload, tq.mask_error, tq.use_read_committed'),
  -- The omitted columns may contain personal data.
  (1, 'reader', 'select (id, type, status, priority, effective_priority, unfinished_leaves, date_created, date_started, '
    'date_finished, start_at, deadline, submitted_by, on_behalf_of) on tq.process'),
  (1, 'reader', 'select (name, cron, time_zone, type, priority, date_next, last_process_id, last_error) on tq.schedule'),
  (2, 'submitter', 'select on tq.process, tq.schedule'),
  (2, 'submitter', 'execute on routine tq.submit, tq.submit_many, tq.submit_as_caller, tq.create_submitter_processes, '
    'tq.batch, tq.cancel, tq.retry'),
  (3, 'worker', 'execute on routine tq.create_processes, tq.register_runner, tq.check_in, tq.exchange, tq.claim, '
    'tq.heartbeat, tq.holds, tq.complete, tq.fail, tq.release, tq.add_parents, tq.forget, '
    'tq.terminate_stalled_sessions, tq.run_chore, tq.watchdog, tq.fire_schedules, tq.purge, tq.compact, tq.find_faults');

-- Grants to grantee the privileges of its roles in tq.member.
create or replace function tq.apply_roles(grantee name) returns void
language plpgsql as $$
declare
  grant_clause text;
begin
  for grant_clause in
    select p.privilege
    from tq.privilege p
    where p.rank <= (select max(member_role.rank) from tq.member m join tq.privilege member_role using (role) where m.grantee = apply_roles.grantee)
  loop
    execute format('grant %s to %I', grant_clause, grantee);
  end loop;
end $$;

-- Postgres roles are cluster-wide and creating one requires CREATEROLE, so the queue's three roles are sets of privileges that
-- are granted to an existing Postgres role.
create or replace function tq.grant_role(role text, grantee regrole) returns void
language plpgsql security definer as $$
begin
  if role is null or role not in (select p.role from tq.privilege p) then
    raise invalid_parameter_value using
      message = format('the queue has no role "%s"', role),
      hint = 'The roles are reader, submitter and worker.';
  end if;
  insert into tq.member values (grant_role.role, pg_get_userbyid(grant_role.grantee)) on conflict do nothing;
  perform tq.apply_roles(pg_get_userbyid(grantee));
end $$;

comment on function tq.grant_role is
  'Grants a Postgres role the privileges of reader, submitter (includes reader) or worker (includes submitter).';

create or replace function tq.revoke_role(role text, grantee regrole) returns void
language plpgsql security definer as $$
declare
  grant_clause text;
begin
  delete from tq.member m where m.role = revoke_role.role and m.grantee = pg_get_userbyid(revoke_role.grantee);
  if grantee = (select c.relowner from pg_class c where c.oid = 'tq.task'::regclass) then
    return;
  end if;
  for grant_clause in select p.privilege from tq.privilege p loop
    execute format('revoke %s from %I', grant_clause, pg_get_userbyid(grantee));
  end loop;
  perform tq.apply_roles(pg_get_userbyid(grantee));
end $$;

comment on function tq.revoke_role is 'Revokes a role that tq.grant_role granted.';

-- Returns the roles that have USAGE on schema. Members are stored by name, so a member that is not returned has had its access
-- revoked manually or was dropped, and its name may now belong to a different role.
create or replace function tq.schema_users(schema regnamespace) returns setof name
language sql stable
begin atomic
  select pg_get_userbyid(a.grantee) from pg_namespace n, aclexplode(n.nspacl) a where n.oid = schema and a.privilege_type = 'USAGE';
end;
