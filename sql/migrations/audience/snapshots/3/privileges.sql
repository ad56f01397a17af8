-- No routine is executable by PUBLIC, and no function uses the caller's search_path. A procedure that commits cannot have a SET
-- clause, so it schema-qualifies every name instead. An SQL body is bound at creation.
--
-- The exception is the rule compiler's functions, which all have a `path` parameter. They are called only by functions that set
-- search_path, and setting it again would take a third of their run time.
do $$
declare
  routine regprocedure;
begin
  for routine in
    select p.oid from pg_catalog.pg_proc p
    where p.pronamespace = 'audience'::regnamespace and p.prokind = 'f'
      and (p.prosecdef or p.prosqlbody is null and 'path' <> all (coalesce(p.proargnames, '{}')))
  loop
    execute format('alter function %s set search_path = pg_catalog, pg_temp', routine);
  end loop;
end $$;

revoke all on all routines in schema audience from public;

delete from audience.role_member m where m.grantee not in (select tq.schema_users('audience'));
select audience.apply_role(m.grantee) from audience.role_member m;
