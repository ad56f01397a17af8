-- Returns 8 to 64 batches of the same size tier to merge, or null. Tiers are powers of 8, so each entry is copied a logarithmic
-- number of times. Batches of 262,144 or more entries are not merged.
create or replace function audience.select_batches_to_merge(name text) returns bigint[]
language plpgsql stable security definer as $$
begin
  return (
    select (array_agg(b.id order by b.id))[:64]
    from audience.list_batch b join audience.list l on l.id = b.list_id
    where l.name = select_batches_to_merge.name and b.entries < 8 ^ 6
    group by floor(log(8, greatest(b.entries, 64)))
    having count(*) >= 8
    order by min(b.entries) limit 1);
end $$;

-- Replaces batch_ids with the batch merged_id, unless one of them no longer belongs to the list.
create or replace function audience.merge_batches(name text, batch_ids bigint[], merged_id bigint) returns void
language plpgsql security definer as $$
declare
  locked_list_id int;
begin
  select l.id into locked_list_id from audience.list l where l.name = merge_batches.name for no key update;
  perform audience.swap_batches(locked_list_id, jsonb_build_array(jsonb_build_object(
    'id', merged_id, 'entries', sum(b.entries),
    'stored', (
      select jsonb_object_agg(t.form, t.total) from (
        select f.key as form, sum(f.value::bigint) as total
        from audience.list_batch s, jsonb_each(s.stored) f where s.id = any (batch_ids) group by f.key) t),
    'kinds', array(select distinct unnest(k.kinds) from audience.list_batch k where k.id = any (batch_ids) order by 1))), batch_ids)
  from audience.list_batch b
  where b.id = any (batch_ids) and b.list_id = locked_list_id
  having count(*) = cardinality(batch_ids);
end $$;

-- Deletes the detached batches and the finished or abandoned requests that are older than keep_results.
create or replace function audience.expire_lists() returns void
language plpgsql security definer as $$
declare
  cutoff constant timestamptz := tq.now() - (select s.keep_results from audience.settings s);
begin
  delete from audience.list_batch b where b.list_id is null and b.date_changed < cutoff;
  delete from audience.list_request r where r.date_created < cutoff and (r.entries is null or r.replaces);
end $$;

select tq.schedule('audience.tidy_lists', '23 * * * *', 'clean_up',
  jsonb_build_array(audience.build_task('tidy_lists', 'audience.tidy_lists', '{}')), priority => 100);
