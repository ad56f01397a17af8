-- Raises an error with the path of the first duplicate key in json_text, which must be valid JSON that has one. It reads each
-- token once.
create or replace function audience.raise_duplicate_key_error(json_text text) returns void
language plpgsql stable as $$
declare
  token text;
  last_string text;
  -- Objects and arrays are numbered from 1 as they open, and the next three arrays are indexed by that number.
  container int := 0;
  parents int[] := '{}'::int[];
  path_segments text[] := '{}'::text[];
  -- The index of an array's current element; null for an object.
  element_indexes int[] := '{}'::int[];
  keys text[] := '{}'::text[];
  key_containers int[] := '{}'::int[];
  duplicate_key text;
  key_path text;
begin
  for token in select m[1] from regexp_matches(json_text, '"(?:[^"\\]|\\.)*"|[][{},:]', 'g') m loop
    if token = ',' then
      element_indexes[container] := element_indexes[container] + 1;
    elsif token = ':' then
      keys := array_append(keys, last_string::jsonb #>> '{}');
      key_containers := array_append(key_containers, container);
    elsif token in ('{', '[') then
      parents := array_append(parents, container);
      path_segments := array_append(path_segments, case when container = 0 then '$'
        else coalesce('[' || element_indexes[container] || ']', audience.append_path('', keys[cardinality(keys)])) end);
      element_indexes := array_append(element_indexes, case token when '[' then 0 end);
      container := cardinality(parents);
    elsif token in ('}', ']') then
      container := parents[container];
    else
      last_string := token;
    end if;
  end loop;

  select k.key, k.object_number into duplicate_key, container
  from unnest(keys, key_containers) with ordinality k (key, object_number, position)
  group by k.key, k.object_number having count(*) > 1 order by min(k.position) limit 1;
  key_path := audience.append_path('', duplicate_key);
  while container > 0 loop
    key_path := path_segments[container] || key_path;
    container := parents[container];
  end loop;
  perform audience.raise_rule_error(key_path, format('the key %s is given twice', audience.format_excerpt(to_jsonb(duplicate_key))),
    'Put a column''s tests in one object, and several sets in an array.');
end $$;

-- Converts the rule that a public routine was given: jsonb, json, text, or an untyped literal or parameter, which arrives as
-- text. A jsonb parameter would drop all but the last of duplicate keys before the routine runs.
create or replace function audience.parse_rule(rule anycompatible) returns jsonb
language plpgsql stable as $$
declare
  json_text text;
  parsed jsonb;
  written_key_count bigint;
begin
  if num_nulls(rule) = 1 then
    return null;
  elsif pg_typeof(rule) = 'jsonb'::regtype then
    return to_jsonb(rule);
  end if;
  -- Unlike a cast, format runs no function of the caller's, who may own the argument's type.
  json_text := format('%s', rule);
  parsed := json_text::jsonb;

  -- Without escaped backslashes and quotes, the odd fragments lie outside strings, and one with a colon follows each key.
  select count(*) into written_key_count
  from string_to_table(replace(replace(json_text, '\\', ''), '\"', ''), '"') with ordinality f (fragment, position)
  where f.position % 2 = 1 and strpos(f.fragment, ':') > 0;
  if written_key_count > jsonb_array_length(jsonb_path_query_array(parsed, 'strict $.** ? (@.type() == "object").*.type()')) then
    perform audience.raise_duplicate_key_error(json_text);
  end if;
  return parsed;
end $$;
