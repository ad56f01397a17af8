-- Returns whether ClickHouse has a client number, batch id or feed position that this database has not issued, as after a restore
-- of Postgres.
create or replace function audience.is_postgres_behind(numbers bigint, batch bigint, "position" bigint) returns boolean
language plpgsql security definer as $$
begin
  return numbers > (select d.reserved from audience.dictionary d)
    or batch > coalesce(pg_sequence_last_value(pg_get_serial_sequence('audience.list_batch', 'id')), 0)
    or is_postgres_behind.position > (select p.position from audience.publication_state p);
end $$;

-- After a restore, advances every counter past the values in ClickHouse. The skipped client numbers become a gap in the
-- dictionary, so those clients get new numbers.
--
-- Destinations and feed readers may have seen versions that neither database has now, so all of them start over. The feed
-- position and the delivery sequence advance to the Unix time in milliseconds, so that no value is issued twice.
--
-- The runners' segment files may hold client numbers that the restored dictionary does not have. Each source's generation,
-- which is in their keys, advances to the seconds since 2026 for the same reason.
create or replace function audience.reconcile_counters(numbers bigint, batch bigint, "position" bigint) returns void
language plpgsql as $$
declare
  batch_sequence constant regclass := pg_get_serial_sequence('audience.list_batch', 'id');
  milliseconds constant bigint := (extract(epoch from clock_timestamp()) * 1000)::bigint;
begin
  update audience.publication_state p set position = greatest(p.position, reconcile_counters.position, milliseconds);
  perform setval('audience.delivery_seq', greatest(nextval('audience.delivery_seq'), milliseconds));
  perform audience.reload_feed();
  update audience.dictionary d set reserved = greatest(d.reserved, numbers);
  update audience.source s
  set generation = greatest(s.generation + 1, extract(epoch from clock_timestamp() - '2026-01-01 00:00+00')::int);
  perform setval(batch_sequence, greatest(nextval(batch_sequence), batch));
  perform audience.record_purge();
  perform audience.resend(d.name) from audience.destination d
  where exists (select from audience.subscription s where s.destination_id = d.id);
end $$;
