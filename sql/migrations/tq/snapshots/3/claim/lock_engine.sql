-- Takes the engine lock. Every change to a committed task takes it first, so no other lock order is needed. Submitting only
-- inserts rows and does not take it.
create or replace function tq.lock_engine() returns void
language plpgsql as $$
begin
  -- Only at READ COMMITTED does a statement see the writes of the previous lock holder.
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    raise invalid_transaction_state using
      message = 'tasks can be changed only in a read committed transaction',
      hint = 'Run the statement after BEGIN ISOLATION LEVEL READ COMMITTED, and commit at once. tq.submit works at every level.';
  end if;
  lock table tq.engine_lock in exclusive mode;
end $$;
