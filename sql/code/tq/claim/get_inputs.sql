-- Returns one row: a JSON object that maps each parent's name to its result. It returns a table so that Postgres inlines it into
-- the caller's plan.
create or replace function tq.get_inputs(parent_ids bigint[]) returns table (inputs jsonb)
language sql stable
begin atomic
  select coalesce(jsonb_object_agg(p.name, p.result), '{}') from tq.task_record p where p.id = any (parent_ids);
end;
