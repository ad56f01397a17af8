-- The public routines take their rule as anycompatible instead of jsonb, so that they see a literal's duplicate keys.
-- Each is recreated here with its owner and grants; the snapshot that follows replaces its body.
do $$
declare
  old_routine record;
  new_routine regprocedure;
  granted record;
begin
  for old_routine in
    select p.oid::regprocedure as signature, p.proname, p.proowner, p.proacl from pg_catalog.pg_proc p
    where p.pronamespace = 'audience'::regnamespace and p.proname in (
      'gather', 'count', 'submit_explain', 'explain', 'submit_funnel', 'funnel', 'define', 'submit_overlap', 'overlap',
      'submit_lookup', 'lookup', 'submit_breakdown', 'breakdown')
  loop
    execute regexp_replace(pg_get_functiondef(old_routine.signature), '\m(rules?) jsonb( DEFAULT NULL)?(::jsonb)?', '\1 anycompatible\2');
    select p.oid into strict new_routine from pg_catalog.pg_proc p
    where p.pronamespace = 'audience'::regnamespace and p.proname = old_routine.proname and p.oid <> old_routine.signature;
    execute format('alter routine %s owner to %s', new_routine, old_routine.proowner::regrole);
    for granted in select * from aclexplode(old_routine.proacl) a where a.grantee not in (0, old_routine.proowner) loop
      execute format('grant execute on routine %s to %s %s',
        new_routine, granted.grantee::regrole, case when granted.is_grantable then 'with grant option' end);
    end loop;
    execute format('drop routine %s', old_routine.signature);
  end loop;
end $$;
