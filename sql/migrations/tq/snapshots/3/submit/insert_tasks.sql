-- Inserts one validated graph per process. Tasks without parents (root_ids) are READY unless is_delayed, and the caller must
-- enqueue them. child_id, if not null, is an existing task that depends on all the new ones.
create or replace function tq.insert_tasks(
  process_ids bigint[], graphs jsonb[], clock_time timestamptz,
  is_delayed boolean default false, child_id bigint default null, inherited_priority int default null,
  out task_ids bigint[], out root_ids bigint[]
)
language plpgsql as $$
declare
  defaults tq.setting := (select s from tq.setting s);
  unknown_parent text;
  has_forward_reference boolean;
begin
  with spec as (
    select nextval('tq.task_id_seq') as id, process_id, task ->> 'name' collate "C" as name, task
    from (select g.process_id, jsonb_array_elements(g.tasks) as task from unnest(process_ids, graphs) g (process_id, tasks)) t
  ),
  edge as (
    select child.id as child, child.name as child_name, parent.id as parent, child.parent_name
    from (
      select id, process_id, name, jsonb_array_elements_text(nullif(task -> 'after', 'null')) as parent_name from spec
    ) child
    left join spec parent on parent.process_id = child.process_id and parent.name = child.parent_name
  ),
  inserted as (
    insert into tq.task_record (
      id, process_id, name, type, queue, params, share, max_attempts, time_limit, lent_priority,
      parents, children, unfinished_parents, status, date_created, date_ready
    )
    select
      id, process_id, name, task ->> 'type',
      coalesce(task ->> 'queue', 'default'),
      coalesce(nullif(task -> 'params', 'null'), '{}'),
      (task ->> 'share')::interval,
      coalesce((task ->> 'attempts')::int, defaults.attempts),
      coalesce((task ->> 'time_limit')::interval, defaults.time_limit),
      inherited_priority,
      parent_list.ids,
      case when child_id is null then child_list.ids else child_list.ids || child_id end,
      coalesce(cardinality(parent_list.ids), 0),
      case when parent_list.ids is null and not is_delayed then 'READY' else 'NEW' end,
      clock_time,
      case when parent_list.ids is null and not is_delayed then clock_time end
    from spec
    left join (select child as id, array_agg(distinct parent) as ids from edge group by child) parent_list using (id)
    left join (select parent as id, array_agg(distinct child) as ids from edge group by parent) child_list using (id)
    order by id
    returning id, parents
  )
  select
    array_agg(id),
    array_agg(id) filter (where parents is null),
    (select format('task "%s" comes after the unknown task "%s"', child_name, parent_name) from edge where parent is null limit 1),
    exists (select from edge where parent >= child)
  into task_ids, root_ids, unknown_parent, has_forward_reference
  from inserted;

  if unknown_parent is not null then
    raise invalid_parameter_value using message = unknown_parent, hint = '"after" names tasks of the same array.';
  end if;
  -- If every parent precedes its children, there can be no cycle.
  if has_forward_reference then
    perform tq.check_acyclic(task_ids);
  end if;
end $$;
