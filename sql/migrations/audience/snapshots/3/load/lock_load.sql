create or replace function audience.lock_load(source_name text, wait boolean)
returns boolean
language plpgsql
as $$
declare
  lock_class constant int := 'audience.load'::regclass::oid::int;
begin
  -- The transaction that holds the lock is idle for the duration of the load.
  set local idle_in_transaction_session_timeout = 0;
  if wait then
    perform pg_advisory_xact_lock(lock_class, hashtext(source_name));
    return true;
  end if;
  return pg_try_advisory_xact_lock(lock_class, hashtext(source_name));
end
$$;

comment on function audience.lock_load is
  'Internal. Takes the transaction-level lock that guards writing or dropping a loaded source''s table.';
