-- Compiles `top` or `bottom`, whose value is a number of clients or a percentage such as "10%".
create or replace function audience.compile_rank(spec jsonb, path text) returns jsonb
language plpgsql stable as $$
declare
  direction constant text := case when spec ? 'top' then 'top' else 'bottom' end;
  rank constant jsonb := jsonb_build_object('bottom', direction = 'bottom');
  percent numeric := substring(spec->>direction from '^ *([0-9]{1,3}(?:\.[0-9]{1,6})?) *%$')::numeric;
begin
  if (select count(*) from jsonb_object_keys(spec)) > 2 then
    perform audience.raise_rule_error(path, format('"%s" cannot be combined with a comparison', direction), 'Put two conditions in an all.');
  elsif jsonb_typeof(spec->direction) = 'number' then
    return rank || jsonb_build_object('count', audience.expect_number(spec->direction, path || '.' || direction, 1, 4000000000, 0));
  elsif percent is null or percent = 0 or percent > 100 then
    perform audience.raise_rule_error(path || '.' || direction, audience.format_excerpt(spec->direction) || ' is neither a count nor a share',
      'Write a number of clients, or a share up to "100%".');
  end if;
  return rank || jsonb_build_object('percent', trim_scale(percent));
end $$;
