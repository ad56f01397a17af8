create or replace function audience.suppression_version() returns bigint
language plpgsql stable security definer as $$
begin
  return (select s.version from audience.suppression s);
end $$;

comment on function audience.suppression_version is
  'Rises with every change to the suppression lists, to the columns that they are matched against, and with every erasure.';

-- Counts a change to what is suppressed, and has the published audiences follow it.
create or replace function audience.note_suppression() returns void
language plpgsql as $$
begin
  update audience.suppression s set version = s.version + 1;
  if exists (select from audience.audience) then
    perform audience.enforce_suppression();
  end if;
end $$;

-- All who are suppressed, as a node of a plan, or null if nothing suppresses.
create or replace function audience.compile_suppression(context audience.context) returns jsonb
language plpgsql stable as $$
declare
  nodes constant jsonb[] := array(
    select audience.compile_list(to_jsonb(l.name), p.path) || case when context.explain then to_jsonb(p) else '{}' end
    from audience.list l, lateral (select audience.path_to('suppression', l.name) as path) p
    where l.is_suppression and exists (select from audience.list_batch b where b.list_id = l.id)
    order by l.id) || array(
    select jsonb_strip_nulls(jsonb_build_object('stored', k.numbers_set, 'path', case when context.explain then 'erasure' end))
    from audience.erased k where k.numbers_set is not null);
begin
  return case when nodes <> '{}' then jsonb_build_object('any', nodes) end;
end $$;

-- A node less what audience.compile_suppression returned.
create or replace function audience.suppress(node jsonb, suppression jsonb, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  allowed jsonb := jsonb_build_object('not', suppression);
begin
  if suppression is null then
    return node;
  elsif not context.explain then
    return jsonb_build_object('all', array[node, allowed]);
  end if;
  -- In an explanation it is the last step of the waterfall.
  allowed := allowed || '{"path": "suppression"}';
  return case when node ? 'all' then jsonb_insert(node, '{all,-1}', allowed, insert_after => true)
    else jsonb_build_object('all', array[node, allowed], 'path', 'result') end;
end $$;

create or replace function audience.refuse_to_release(name text, what text) returns void
language plpgsql stable as $$
begin
  raise check_violation using
    message = format('list "%s" is a suppression list, and %s would let its clients be contacted again', name, what),
    hint = 'If you mean that, add --force, or force => true in SQL.';
end $$;

create or replace function audience.set_suppression(list text, is_suppression boolean default true) returns void
language plpgsql security definer as $$
declare
  marked constant audience.list := audience.lock_list(list);
begin
  if marked.is_suppression is distinct from is_suppression then
    update audience.list l set is_suppression = set_suppression.is_suppression where l.id = marked.id;
    -- A list that cannot be matched would fail every gather.
    perform audience.compile_list(to_jsonb(list), 'list') where set_suppression.is_suppression;
    perform audience.note_suppression();
  end if;
end $$;

comment on function audience.set_suppression is 'Has a list subtracted from every result, or no longer.';
