-- The index moves from stored sets to segment files on the runners, which build it again.

alter table audience.settings add column index_interval interval not null default '1 minute' check (index_interval >= '5 seconds');

comment on column audience.settings.index_interval is 'How often each runner looks for changes in a source that no gather has read meanwhile.';
comment on column audience.settings.keep_index is 'How long the index of a source that no rule reads, or an unused result of a scan, is kept.';

create table audience.index_status (
  source_id int not null references audience.source on delete cascade,
  runner text not null,
  generation int not null,
  total_rows bigint not null,
  indexed_rows bigint not null,
  segment_count int not null,
  bytes bigint not null,
  note text,
  date_used timestamptz,
  date_updated timestamptz not null,
  primary key (source_id, runner)
);

-- The sources that had an index count as used, so that the runners index them without waiting for a gather.
insert into audience.index_status
select s.source_id, 'upgrade', -1, 0, 0, 0, 0, null, max(s.date_used), now()
from audience.stored_set s where s.recipe is not null and s.source_id is not null group by s.source_id;

-- The clean-up deletes the chunks of sets that are not listed.
delete from audience.stored_set s where s.recipe is not null;
alter table audience.stored_set drop column recipe;

drop function audience.build_later;

-- No handler is left for the tasks that built the old index. A gather that waits for one goes on without its result.
do $$
declare
  types constant text[] := '{audience.build,audience.build_later}';
  completed_count int := 1;
begin
  while completed_count > 0 and exists (select from tq.task t where t.type = any (types) and t.date_finished is null) loop
    select tq.complete(coalesce(array_agg(c.task_id), '{}'), coalesce(array_agg(c.attempt), '{}'), coalesce(array_agg('{}'::jsonb), '{}'))
    into completed_count from tq.claim('upgrade', types, 1000) c;
  end loop;
  perform tq.cancel(p.process_id) from (select distinct t.process_id from tq.task t where t.type = any (types) and t.date_finished is null) p;
end $$;
