-- Compiles a `where` to an array of row predicates, sorted so that equivalent rules have the same cache key.
create or replace function audience.compile_where(source jsonb, filter jsonb, path text, context audience.context)
returns jsonb
language plpgsql stable as $$
declare
  name text;
  predicates jsonb;
  column_path text;
  op text;
  value jsonb;
  compiled jsonb[] := '{}'::jsonb[];
begin
  perform audience.expect_type(filter, path, 'object', 'Map columns to values or to tests: {"region": "Kazan", "age": {"gte": 25}}.');
  for name, predicates in select * from jsonb_each(filter) loop
    column_path := audience.append_path(path, name);
    if jsonb_typeof(predicates) <> 'object' then
      compiled := compiled || audience.compile_predicate(source, name, 'eq', predicates, column_path, false, context);
      continue;
    end if;

    perform audience.expect_keys(predicates, column_path, '{eq,ne,gt,gte,lt,lte,in,not_in,starts_with,contains,is_set,anniversary,ignore_case}');
    if predicates - 'ignore_case' = '{}' then
      perform audience.raise_rule_error(column_path, 'there is no test', 'Give a value, or a test such as {"gte": 25}.');
    end if;
    if predicates ? 'ignore_case' then
      perform audience.expect_type(predicates->'ignore_case', column_path || '.ignore_case', 'boolean', 'Write true or false.');
    end if;
    for op, value in select * from jsonb_each(predicates - 'ignore_case') loop
      compiled := compiled
        || audience.compile_predicate(source, name, op, value, column_path || '.' || op, predicates @> '{"ignore_case": true}', context);
    end loop;
  end loop;
  if cardinality(compiled) > 1 then
    compiled := array(select distinct unnest(compiled) order by 1);
  end if;
  return to_jsonb(compiled);
end $$;
