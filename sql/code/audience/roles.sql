-- What each role adds to the one before it. All else is the administrator's: the owner of the schema.
-- An upgrade only grants, so that users' own grants stay. To take a privilege back, revoke it in a migration.
create or replace view audience.privilege (rank, role, privilege) as
values
  (1, 'reader', 'usage on schema audience'),
  (1, 'reader', 'select on audience.schema_version, audience.settings, audience.source, audience.source_column, '
    'audience.population, audience.task_type, audience.index_progress'),
  (1, 'reader', 'execute on routine audience.size, audience.sizes, audience.explanation, audience.format_explanation, '
    'audience.activity, audience.find_source, audience.is_postgres_behind'),

  (1, 'reader', 'execute on routine audience.find_process, audience.timeline, audience.metrics'),

  (2, 'submitter', 'execute on routine audience.gather, audience.count, audience.submit_explain, audience.explain, '
    'audience.submit_funnel, audience.funnel, audience.submit_index, audience.index, audience.stored_members, audience.find_sets'),
  -- All of audience.erased but its key. Reading ids takes these, to tell an erased client from a missing one.
  (2, 'submitter', 'select on audience.dictionary'),
  (2, 'submitter', 'select (numbers_set, digests, purges) on audience.erased'),

  (1, 'reader', 'select on audience.audience, audience.version, audience.current_version, audience.dropped, audience.publication_state, '
    'audience.status, audience.held, audience.dependency, audience.activation, audience.source_lag'),
  (1, 'reader', 'execute on routine audience.find_audience, audience.local_time, audience.outcome'),
  (2, 'submitter', 'execute on routine audience.define, audience.unset, audience.drop, audience.refresh, audience.approve, '
    'audience.reject, audience.set_activation, audience.enforce_suppression'),

  (1, 'reader', 'select on audience.list, audience.list_summary, audience.source_contacts'),
  (1, 'reader', 'execute on routine audience.suppression_version, audience.find_list, audience.get_list_report'),
  (2, 'submitter', 'execute on routine audience.put_list, audience.add_to_list, audience.queue_for_list, audience.remove_list, '
    'audience.set_suppression, audience.request_list_change, audience.get_list_request_progress, audience.await_list_request'),
  (1, 'reader', 'select on audience.delivery_status, audience.destination_summary, audience.destination_option'),
  (1, 'reader', 'execute on routine audience.is_delivered, audience.feed_position, audience.feed_snapshot, audience.feed_changes'),
  (2, 'submitter', 'execute on routine audience.compile_export_selection, audience.gather_suppressed, audience.subscribe, audience.unsubscribe, '
    'audience.resend, audience.feed_ids, audience.submit_feed_ids, audience.take_feed_page, '
    'audience.list_pending_attachments'),

  (1, 'reader', 'execute on routine audience.overlap_matrix, audience.groups, audience.findings'),
  (2, 'submitter', 'execute on routine audience.overlap, audience.submit_overlap, audience.breakdown, audience.submit_breakdown, '
    'audience.lookup, audience.submit_lookup'),

  (3, 'worker', 'select on all tables in schema audience'),
  (3, 'worker', 'execute on all routines in schema audience');

-- Grants the privileges of a grantee's role in audience.role_member.
create or replace function audience.apply_role(grantee name) returns void
language plpgsql as $$
declare
  granted text;
begin
  for granted in
    select p.privilege from audience.privilege p
    where p.rank <= (
      select max(held.rank) from audience.role_member m join audience.privilege held using (role) where m.grantee = apply_role.grantee)
  loop
    execute format('grant %s to %I', granted, grantee);
  end loop;
end $$;

-- It runs with the caller's rights, so only the administrator can use it.
create or replace function audience.set_role(grantee regrole, role text) returns void
language plpgsql as $$
declare
  grantee_name constant name := pg_get_userbyid(grantee);
  previous text;
begin
  if role not in (select p.role from audience.privilege p) then
    raise invalid_parameter_value using
      message = format('there is no role "%s"', role), hint = 'The roles are reader, submitter and worker. Null takes the role away.';
  elsif grantee = (select n.nspowner from pg_namespace n where n.nspname = 'audience') then
    raise invalid_parameter_value using
      message = format('%s owns the schema, and so is the administrator', grantee), hint = 'Name another Postgres role.';
  end if;

  delete from audience.role_member m where m.grantee = grantee_name returning m.role into previous;
  execute format('revoke all on all routines in schema audience from %I', grantee_name);
  execute format('revoke all on all tables in schema audience from %I', grantee_name);
  execute format('revoke all on schema audience from %I', grantee_name);
  if previous is not null then
    perform tq.revoke_role(previous, grantee);
  end if;
  if role is not null then
    insert into audience.role_member values (grantee_name, role);
    perform tq.grant_role(role, grantee);
  end if;
  perform audience.apply_role(grantee_name);
end $$;

comment on function audience.set_role is
  'Makes a Postgres role a reader, a submitter (who also asks and defines) or a worker (a runner), here and in tq. Null makes it none.';
