create or replace function audience.suppression_version() returns bigint
language plpgsql stable security definer as $$
begin
  return (select s.version from audience.suppression s);
end $$;

comment on function audience.suppression_version is
  'Returns a counter that increases with every erasure and every change to a suppression list or to the columns that it is matched '
  'against.';

-- Increments the suppression version and schedules its enforcement on the published audiences.
create or replace function audience.record_suppression_change() returns void
language plpgsql as $$
begin
  update audience.suppression s set version = s.version + 1;
  if exists (select from audience.audience) then
    perform audience.enforce_suppression();
  end if;
end $$;

-- Returns the plan node of all suppressed clients, or null if there is no suppression list or erasure.
create or replace function audience.compile_suppression(context audience.context) returns jsonb
language plpgsql stable as $$
declare
  nodes constant jsonb[] := array(
    select audience.compile_list(to_jsonb(l.name), p.path) || case when context.explain then to_jsonb(p) else '{}' end
    from audience.list l, lateral (select audience.append_path('suppression', l.name) as path) p
    where l.is_suppression and exists (select from audience.list_batch b where b.list_id = l.id)
    order by l.id) || array(
    select jsonb_strip_nulls(jsonb_build_object('stored', k.numbers_set, 'path', case when context.explain then 'erasure' end))
    from audience.erased k where k.numbers_set is not null);
begin
  return case when nodes <> '{}' then jsonb_build_object('any', nodes) end;
end $$;

-- Returns node minus suppression, a result of audience.compile_suppression.
create or replace function audience.subtract_suppressed(node jsonb, suppression jsonb, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  allowed jsonb := jsonb_build_object('not', suppression);
begin
  if suppression is null then
    return node;
  elsif not context.explain then
    return jsonb_build_object('all', array[node, allowed]);
  end if;
  -- In an explanation, suppression is the last step.
  allowed := allowed || '{"path": "suppression"}';
  return case when node ? 'all' then jsonb_insert(node, '{all,-1}', allowed, insert_after => true)
    else jsonb_build_object('all', array[node, allowed], 'path', 'result') end;
end $$;

-- Raises the error for a change, described by `what`, that would unsuppress clients.
create or replace function audience.raise_unsuppress_error(name text, what text) returns void
language plpgsql stable as $$
begin
  raise check_violation using
    message = format('list "%s" is a suppression list, and %s would let its clients be contacted again', name, what),
    hint = 'To proceed anyway, add --force, or force => true in SQL.';
end $$;

create or replace function audience.set_suppression(list text, is_suppression boolean default true) returns void
language plpgsql security definer as $$
declare
  locked_list constant audience.list := audience.lock_list(list);
begin
  if locked_list.is_suppression is distinct from is_suppression then
    update audience.list l set is_suppression = set_suppression.is_suppression where l.id = locked_list.id;
    -- A list that cannot be matched would fail every gather.
    perform audience.compile_list(to_jsonb(list), 'list') where set_suppression.is_suppression;
    perform audience.record_suppression_change();
  end if;
end $$;

comment on function audience.set_suppression is
  'Makes a list a suppression list, whose clients are excluded from every result, or an ordinary list if is_suppression is false.';
