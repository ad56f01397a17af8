-- Compiles {"audience": name} to that audience's rule, or with "version" to the stored members of that version.
create or replace function audience.compile_audience(rule jsonb, path text, context audience.context, inout sets int, out node jsonb)
language plpgsql stable as $$
declare
  referenced audience.audience;
  requested_version int;
  inner_context audience.context := audience.increment_depth(context, path);
begin
  perform audience.expect_keys(rule, path, '{audience,version}');
  perform audience.expect_type(rule->'audience', path || '.audience', 'string', 'Name an audience from audience.audience.');
  select * into referenced from audience.audience a where a.name = compile_audience.rule->>'audience';
  if not found then
    perform audience.raise_rule_error(path || '.audience', 'unknown audience ' || audience.format_excerpt(rule->'audience'),
      'audience.audience lists the audiences, and audience.define adds one.');
  end if;

  if rule ? 'version' then
    requested_version := audience.expect_number(rule->'version', path || '.version', 1, 2147483647, 0);
    select jsonb_build_object('stored', v.members_set) into node
    from audience.version v where v.audience_id = referenced.id and v.version = requested_version;
    if not found then
      perform audience.raise_rule_error(path || '.version', format('audience "%s" has no version %s', referenced.name, requested_version),
        case when requested_version < referenced.version then 'It has expired: see keep_versions in audience.settings.'
          else 'audience.version lists those that it has.' end);
    end if;
    return;
  end if;

  if referenced.name = any (context.audiences) then
    perform audience.raise_rule_error(path || '.audience', 'a cycle: ' || array_to_string(context.audiences || referenced.name, ' uses '),
      'An audience can use itself only as a published version: add "version".');
  end if;
  inner_context.audiences := context.audiences || referenced.name;
  select s.sets, s.node into sets, node from audience.compile_set(referenced.rule, path || '.audience', inner_context, sets) s;
end $$;

-- Compiles the rule of the audience `name`. Raises an error if the rule refers back to that audience.
create or replace function audience.compile_definition(name text, rule jsonb, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  inner_context audience.context := context;
begin
  inner_context.audiences := array[name];
  return audience.compile_rule(rule, inner_context);
end $$;
