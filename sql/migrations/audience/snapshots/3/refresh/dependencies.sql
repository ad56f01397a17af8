-- Returns the objects of a valid rule at any depth, except its row filters, whose keys are column names.
create or replace function audience.list_rule_nodes(rule jsonb) returns setof jsonb
language sql immutable
begin atomic
  with recursive node (value) as (
    select rule
    union all
    select child
    from node, jsonb_path_query(node.value - '{where,sequence,not_followed_by}'::text[], 'lax $.*[*] ? (@.type() == "object")') child
  )
  select value from node;
end;

create or replace function audience.record_dependencies(defined audience.audience) returns void
language plpgsql as $$
begin
  delete from audience.dependency d where d.audience_id = defined.id;
  insert into audience.dependency (audience_id, kind, name, version)
  select defined.id, kind, node->>kind, (node->'version')::int
  from audience.list_rule_nodes(defined.rule) node, unnest('{source,list,audience}'::text[]) kind
  where jsonb_typeof(node->kind) = 'string'
  union
  select defined.id, 'source', lookup #>> '{}', null
  from jsonb_path_query(defined.rule, 'strict $.** ? (exists (@.column)).lookup ? (@.type() == "string")', silent => true) lookup;
end $$;

-- Waits for open calls of audience.define and blocks new ones until commit, so that no rule is left with a dangling name.
create or replace function audience.lock_definitions() returns void
language plpgsql as $$
begin
  lock table audience.dependency in share row exclusive mode;
end $$;

-- Serializes the changes to references between audiences, so that two cannot together create a cycle or a dangling name.
-- It updates a row because a lock alone would let a repeatable-read caller validate against a snapshot that predates
-- the previous change. Such a caller gets a serialization failure instead.
create or replace function audience.lock_audience_graph() returns void
language plpgsql as $$
begin
  update audience.audience_graph g set revision = g.revision + 1;
end $$;

-- Rejects the deletion of a row that a rule refers to. The trigger's argument is the audience.dependency.kind of the table.
create or replace function audience.reject_removal_if_used() returns trigger
language plpgsql security definer as $$
declare
  dependents text;
begin
  perform audience.lock_definitions();
  select string_agg(distinct format('"%s"', a.name), ', ') into dependents
  from audience.dependency d join audience.audience a on a.id = d.audience_id
  where d.kind = tg_argv[0] and d.name = old.name and (d.kind, d.name) <> ('audience', a.name);
  if dependents is not null then
    raise foreign_key_violation using
      message = format('%s "%s" is used by audience %s', tg_argv[0], old.name, dependents),
      hint = 'Redefine or drop what uses it first.';
  end if;
  return old;
end $$;

create or replace trigger reject_removal_if_used before delete on audience.source
for each row execute function audience.reject_removal_if_used('source');

create or replace trigger reject_removal_if_used before delete on audience.audience
for each row execute function audience.reject_removal_if_used('audience');
