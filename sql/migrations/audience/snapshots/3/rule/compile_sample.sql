-- Parses the from or to of a split, and returns it in hundredths of a percent.
create or replace function audience.parse_split_bound(value jsonb, path text) returns int
language plpgsql stable as $$
declare
  percent constant numeric := substring(value #>> '{}' from '^ *([0-9]{1,3}(?:\.[0-9]{1,2})?) *%$')::numeric;
begin
  if percent is null or percent > 100 then
    perform audience.raise_rule_error(path, audience.format_excerpt(value) || ' is not a share', 'Write one from "0%" to "100%", with two decimals at most.');
  end if;
  return percent * 100;
end $$;

-- Compiles a split (the clients of a set whose sample hash is in a range) or a sample (those with the lowest hashes).
create or replace function audience.compile_sample(rule jsonb, path text, context audience.context, inout sets int, out node jsonb)
language plpgsql stable as $$
declare
  salt jsonb := rule->'split';
  salt_path text := path || '.split';
  selection jsonb;
  input_node jsonb;
begin
  if rule ? 'split' then
    perform audience.expect_keys(rule, path, '{split,of,from,to}');
    selection := jsonb_build_object(
      'from', audience.parse_split_bound(coalesce(rule->'from', '"0%"'), path || '.from'),
      'to', audience.parse_split_bound(coalesce(rule->'to', '"100%"'), path || '.to'));
    if selection->'from' >= selection->'to' or not rule ?| '{from,to}' then
      perform audience.raise_rule_error(path, 'a split needs from, to or both, with from below to', 'The first tenth is "to": "10%".');
    end if;
  else
    perform audience.expect_keys(rule, path, '{sample,of,salt}');
    selection := jsonb_build_object('size', audience.expect_number(rule->'sample', path || '.sample', 1, 4000000000, 0));
    salt := coalesce(rule->'salt', '"sample"');
    salt_path := path || '.salt';
  end if;
  perform audience.expect_type(salt, salt_path, 'string', 'Give it a name. The same name selects the same clients.');

  if rule ? 'of' then
    select s.sets, s.node into sets, input_node from audience.compile_set(rule->'of', path || '.of', audience.increment_depth(context, path), sets) s;
  end if;
  if context.count_only then
    node := '{}';
    return;
  elsif input_node is null then
    input_node := audience.compile_population(context);
  elsif not audience.is_within_population(input_node, array(select p.id from audience.population p)) then
    input_node := jsonb_build_object('all', array[input_node, audience.compile_population(context)]);
  end if;
  if rule ? 'sample' then
    -- Exclude suppressed clients first, so that they do not count toward the sample size.
    input_node := audience.subtract_suppressed(input_node, audience.compile_suppression(audience.new_context(null)), audience.new_context(null));
  end if;
  node := jsonb_build_object('draw', selection || jsonb_build_object('salt', salt, 'of', input_node));
end $$;
