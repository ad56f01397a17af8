-- Everything that changes a committed task takes this lock first, and that is
-- the whole lock order. Submitting does not take it: it writes only new rows.
create or replace function tq.lock_engine() returns void
language plpgsql as $$
begin
  -- Only in read committed does a statement see what the last holder wrote.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    raise invalid_transaction_state using
      message = 'tasks can be changed only in a read committed transaction',
      hint = 'Run the statement after BEGIN ISOLATION LEVEL READ COMMITTED, and commit at once. tq.submit works at every level.';
  end if;
  lock table tq.engine_lock in exclusive mode;
end $$;
