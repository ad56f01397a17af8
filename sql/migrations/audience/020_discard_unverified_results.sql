-- How a source is read, and the removal of all that earlier releases cached.

alter table audience.source add column read_options jsonb not null default '{}';

comment on column audience.source.read_options is 'What else a query with FINAL needs, such as the sign column. A plan has these keys in its source.';

-- A cached result may be truncated by a profile's settings, or come from a replica that lacked its parts.
update audience.source s set generation = s.generation + 1;

-- Matches of ids and sample hashes have no source, and so no generation in their keys.
update audience.stored_set s set date_retired = now() where s.key is not null and not s.durable and s.date_retired is null;

delete from tq.share s
where not exists (select from tq.task_record t where t.id = s.task_id and t.type not like 'audience.%');

-- The next refresh must evaluate its rule even if the data has not changed.
update audience.audience a set inputs = null where a.inputs is not null;
update audience.publishing set enforced_inputs = null;
