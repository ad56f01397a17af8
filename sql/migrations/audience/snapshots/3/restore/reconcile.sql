-- Whether ClickHouse holds a client number, a batch or a position that this database has yet to hand out.
create or replace function audience.is_rewound(numbers bigint, batch bigint, "position" bigint) returns boolean
language plpgsql security definer as $$
begin
  return numbers > (select d.reserved from audience.dictionary d)
    or batch > coalesce(pg_sequence_last_value(pg_get_serial_sequence('audience.list_batch', 'id')), 0)
    or is_rewound.position > (select p.position from audience.publishing p);
end $$;

-- After a restore, moves every counter past what ClickHouse holds. The client numbers
-- that are skipped become a gap, so those clients are numbered anew.
--
-- Destinations and readers of the feed may have seen versions that neither store has
-- now, so they all start over. The position and the number of deliveries jump to the
-- clock's milliseconds, lest one that a reader or a destination has seen come round again.
create or replace function audience.reconcile(numbers bigint, batch bigint, "position" bigint) returns void
language plpgsql as $$
declare
  batches constant regclass := pg_get_serial_sequence('audience.list_batch', 'id');
  milliseconds constant bigint := (extract(epoch from clock_timestamp()) * 1000)::bigint;
begin
  update audience.publishing p set position = greatest(p.position, reconcile.position, milliseconds);
  perform setval('audience.delivery_seq', greatest(nextval('audience.delivery_seq'), milliseconds));
  perform audience.reload_feed();
  update audience.dictionary d set reserved = greatest(d.reserved, numbers);
  perform setval(batches, greatest(nextval(batches), batch));
  perform audience.note_purge();
  perform audience.resend(d.name) from audience.destination d
  where exists (select from audience.subscription s where s.destination_id = d.id);
end $$;
