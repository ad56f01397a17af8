-- Compiles `each`: the monthly windows in which a condition is evaluated, and the minimum number in which it must be true.
create or replace function audience.compile_each(rule jsonb, path text, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  max_months constant int := 240;
  days record;
  months jsonb;
begin
  if rule->'each' <> '"month"' then
    perform audience.raise_rule_error(path || '.each', 'unknown unit ' || audience.format_excerpt(rule->'each'), 'Write "each": "month".');
  end if;
  days := audience.compile_during(coalesce(rule->'during', '{}'), path || '.during', context.today);
  if days.first_day is null or days.last_day is null then
    perform audience.raise_rule_error(path || '.each', 'each needs a during with both ends', 'Give from and to, last, or previous.');
  elsif date_trunc('month', days.first_day::timestamp) + max_months * interval '1 month' <= days.last_day then
    perform audience.raise_rule_error(path || '.each', format('during touches more than %s months', max_months), 'Shorten it.');
  end if;

  select jsonb_agg(audience.compile_window(
    greatest(month::date, days.first_day), least((month + interval '1 month')::date - 1, days.last_day), context.as_of) order by month)
  into months
  from generate_series(date_trunc('month', days.first_day::timestamp), days.last_day::timestamp, interval '1 month') month;
  return jsonb_build_object('each', months, 'at_least', audience.expect_number(
    coalesce(rule->'at_least', to_jsonb(jsonb_array_length(months))), path || '.at_least', 1, jsonb_array_length(months), 0));
end $$;
