-- For an equality on a key, compiles `in` predicates for those of listed_values that are valid dates or times. The key is also
-- compared with every value as text, so "tomorrow" matches both that word and tomorrow's date.
create or replace function audience.compile_key_dates(key_plan jsonb, listed_values jsonb, path text, context audience.context)
returns jsonb
language plpgsql stable as $$
declare
  kind text;
  dates jsonb[];
  value jsonb;
  operand audience.operand;
  compiled text[];
  predicates jsonb := '[]'::jsonb;
begin
  for kind, dates in
    select k, array_agg(distinct v) from jsonb_array_elements(listed_values) v, audience.get_date_kind(v) k
    where k is not null group by k order by k
  loop
    operand := audience.convert_key(key_plan, kind);
    compiled := '{}'::text[];
    foreach value in array dates loop
      begin
        compiled := array_append(compiled, audience.compile_value(value, path, 'in', operand, context));
      exception when invalid_parameter_value then
        continue; -- Such as "2025-02-31", which can only be text.
      end;
    end loop;
    predicates := predicates || jsonb_build_object('column', operand.plan, 'op', 'in', 'elements', true, 'values', array_remove(compiled, null));
  end loop;
  return case when predicates = '[]' then '{}'::jsonb else jsonb_build_object('dates', predicates) end;
end $$;
