-- Applies settings and privileges to every function in the schema, in one place so that none is missed.
--
-- No function uses the caller's search_path. Functions with SQL bodies are bound at creation and get no setting, which would
-- prevent inlining.
--
-- A working table may be empty when it is analyzed and have a million rows shortly after, so no plan may depend on statistics.
-- Every statement in this schema restricts each table by its own indexed condition (`id = any (...)`, or a correlated subquery),
-- and the entry points allow the planner only index scans and hash joins. Such a plan is linear in the batch size regardless of
-- table sizes, and is built once per session. `offset 0` prevents subquery pull-up, after which the planner might scan a whole
-- index to obtain a sort order.
do $$
declare
  routine record;
begin
  for routine in
    select p.oid::regprocedure as name, p.prosecdef as is_entry_point
    from pg_catalog.pg_proc p
    where p.pronamespace = 'tq'::regnamespace and p.prokind = 'f' and (p.prosqlbody is null or p.prosecdef)
  loop
    execute format('alter function %s set search_path = pg_catalog, pg_temp', routine.name);
    if routine.is_entry_point and routine.name <> 'tq.now()'::regprocedure then
      execute format(
        'alter function %s set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off '
        'set enable_bitmapscan = off set enable_nestloop = off set enable_mergejoin = off',
        routine.name
      );
    end if;
  end loop;
end $$;

revoke all on all routines in schema tq from public;

delete from tq.member m where m.grantee not in (select tq.schema_users('tq'));
select tq.apply_roles(grantee) from tq.member group by grantee;
