-- Notifies the runners if any task can be claimed. Postgres deduplicates identical notifications, so a transaction sends at most
-- one.
create or replace function tq.wake_runners() returns void
language plpgsql as $$
begin
  if exists (select from tq.claimable_subqueue) then
    notify tq;
  end if;
end $$;
