-- Who submitted each process. It is null for those that exist already, which no reader can have submitted.
alter table tq.process add submitted_by name, add on_behalf_of text;
alter table tq.process
  alter submitted_by set default coalesce(nullif(current_setting('role'), 'none'), session_user),
  alter on_behalf_of set default nullif(current_setting('tq.on_behalf_of', true), '');
comment on column tq.process.submitted_by is 'The role of the session that submitted it.';
comment on column tq.process.on_behalf_of is 'The setting tq.on_behalf_of at the time: the HTTP API sets it to the name of the token.';

-- Readers are granted single columns of these tables from now on.
do $$
declare
  reader name;
begin
  for reader in
    select m.grantee from tq.member m join pg_catalog.pg_roles r on r.rolname = m.grantee
    where r.oid <> (select c.relowner from pg_catalog.pg_class c where c.oid = 'tq.process'::regclass)
    group by m.grantee having every(m.role = 'reader')
  loop
    execute format('revoke select on tq.process, tq.schedule from %I', reader);
  end loop;
end $$;
