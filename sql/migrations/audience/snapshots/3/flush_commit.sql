-- Makes this transaction's commit wait for the WAL flush even if synchronous_commit is off. Call it before ClickHouse or a
-- destination acts on what the transaction wrote.
create or replace function audience.flush_commit() returns void
language plpgsql as $$
begin
  perform set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off';
end $$;
