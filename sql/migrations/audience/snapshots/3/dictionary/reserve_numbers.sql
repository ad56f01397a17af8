-- Reserves a range of `amount` client numbers and returns the first. A lease cannot fence a ClickHouse insert, so an attempt
-- reserves an exclusive range, inserts its clients, and then calls audience.commit_numbers.
create or replace function audience.reserve_numbers(amount bigint) returns bigint
language plpgsql security definer as $$
declare
  first_number bigint;
begin
  -- If a crash rolled back the reservation, ClickHouse would keep its rows and the numbers would be assigned twice.
  perform audience.flush_commit();
  update audience.dictionary d set reserved = d.reserved + amount returning d.reserved - amount into first_number;
  return first_number;
end $$;

-- Commits the first used_count numbers of a reservation. Returns false if dictionary.committed no longer equals
-- expected_committed, since another attempt may then have numbered some of the same clients.
create or replace function audience.commit_numbers(expected_committed bigint, first_number bigint, amount bigint, used_count bigint) returns boolean
language plpgsql security definer as $$
begin
  perform audience.flush_commit();
  update audience.dictionary d
  set committed = first_number + used_count,
    size = d.size + used_count,
    gaps = d.gaps + int8multirange(int8range(d.committed, first_number)),
    reserved = case when d.reserved = first_number + amount then first_number + used_count else d.reserved end
  where d.committed = expected_committed;
  return found;
end $$;
