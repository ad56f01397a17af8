-- Suppresses an erasure's clients permanently. `numbers` describes the stored set `previous` with their numbers added, and
-- id_digests contains the keyed hash of every variant of their ids.
create or replace function audience.suppress_erased_clients(id_digests bytea[], previous uuid, numbers jsonb) returns void
language plpgsql security definer as $$
declare
  added_count bigint;
begin
  perform audience.flush_commit();
  perform audience.record_set(numbers);
  insert into audience.erased_digest select unnest(id_digests) on conflict do nothing;
  get diagnostics added_count = row_count;

  update audience.erased k set numbers_set = (numbers->>'id')::uuid, digests = k.digests + added_count
  where k.numbers_set is not distinct from previous;
  if not found then
    raise serialization_failure using message = format('a concurrent erasure has replaced the set of erased clients %s', previous);
  end if;
  perform audience.record_suppression_change();
end $$;

-- Stores only the first attempt's count, since a later attempt also finds the ids that the first one numbered.
create or replace function audience.record_clients_found(erasure_id bigint, found_count int) returns void
language plpgsql security definer as $$
begin
  update audience.erasure e set clients_found = found_count where e.id = erasure_id and e.clients_found is null;
end $$;
