-- The isolation level cannot change after a transaction's first query, so a stricter transaction is committed first.
-- A procedure that commits cannot have a SET clause, so every name is schema-qualified.
create or replace procedure tq.use_read_committed()
language plpgsql as $$
begin
  if pg_catalog.current_setting('transaction_isolation') operator(pg_catalog.=) any ('{repeatable read,serializable}'::pg_catalog.text[]) then
    commit;
    set transaction isolation level read committed;
  end if;
end $$;

comment on procedure tq.use_read_committed is
  'Internal. Continues the calling procedure in a read committed transaction, whatever default_transaction_isolation is.';
