-- Creates the per-minute schedule on first use, so that an installation without audiences runs no such task.
create or replace function audience.schedule_maintenance() returns void
language plpgsql as $$
begin
  if not exists (select from tq.schedule s where s.name = 'audience.tend') then
    perform tq.schedule('audience.tend', '* * * * *', 'tend', jsonb_build_array(audience.build_task('tend', 'audience.tend', '{}')));
  end if;
end $$;

-- Deletes the versions that were replaced more than keep_versions ago, unless a rule pins them.
-- Their sets are then left to audience.expire_sets.
create or replace function audience.expire_versions() returns void
language plpgsql security definer as $$
declare
  cutoff constant timestamptz := tq.now() - (select s.keep_versions from audience.settings s);
  max_expired_position bigint;
begin
  -- An open audience.define may be about to pin a version. If the lock is taken, the next call retries.
  lock table audience.dependency in share row exclusive mode nowait;
  with deleted_versions as (
    delete from audience.version v
    using (select o.audience_id, max(o.version) as version from audience.version o where o.date_published <= cutoff group by 1) old
    where v.audience_id = old.audience_id and v.version < old.version
      and not exists (select from audience.dependency d where d.kind = 'audience' and d.name = v.audience and d.version = v.version)
    returning v.position
  ), deleted_drops as (
    delete from audience.dropped d where d.date_dropped <= cutoff returning d.position
  )
  select max(e.position) into max_expired_position from (table deleted_versions union all table deleted_drops) e;
  update audience.publication_state p set expired_position = max_expired_position where p.expired_position < max_expired_position;
exception when lock_not_available then
  null;
end $$;

-- Runs each minute. It enforces suppression because contacts change in ClickHouse, where no trigger fires.
create or replace function audience.run_maintenance() returns void
language plpgsql security definer as $$
begin
  perform audience.schedule_refreshes();
  perform audience.resume_additions(), audience.resume_erasures();
  if audience.compile_suppression(audience.new_context(null)) is not null then
    perform audience.enforce_suppression();
  end if;
  perform audience.retry_interrupted_deliveries();
end $$;
