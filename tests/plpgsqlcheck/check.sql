-- One line for each of plpgsql_check's findings in Muster's schemas. A trigger
-- function is checked once for each trigger that calls it, against that
-- trigger's table and transition tables.
with routine as (
    select p.oid, p.prorettype = 'trigger'::regtype as is_trigger
    from pg_proc p
    join pg_language l on l.oid = p.prolang
    where l.lanname = 'plpgsql'
      and p.pronamespace::regnamespace::text in ('tq', 'audience')
)
select format('%s, line %s: %s: %s', r.oid::regprocedure, coalesce(c.lineno, 0), c.level,
              concat_ws('; ', c.message, c.detail, c.hint))
from routine r
left join pg_trigger t on t.tgfoid = r.oid
cross join lateral plpgsql_check_function_tb(
    r.oid::regprocedure, coalesce(t.tgrelid, 0)::regclass,
    fatal_errors => false, oldtable => t.tgoldtable, newtable => t.tgnewtable
) c
where not r.is_trigger or t.oid is not null
union
select format('%s: no trigger calls it', r.oid::regprocedure)
from routine r
where r.is_trigger and not exists (select from pg_trigger t where t.tgfoid = r.oid)
order by 1;
