-- Compiles the predicate that a date's anniversary falls on a day or in a range of days. In a non-leap year, the anniversary of
-- 29 February is on the 28th.
create or replace function audience.compile_anniversary(
  value jsonb, path text, operand audience.operand, context audience.context
) returns jsonb
language plpgsql stable as $$
declare
  days record;
begin
  if operand.kind not in ('date', 'time') then
    perform audience.raise_rule_error(path, format('column "%s" is of type %s', operand.plan->>'name', operand.plan->>'type'),
      'Only a date or a time has anniversaries.');
  end if;
  if jsonb_typeof(value) = 'object' then
    days := audience.compile_during(value, path, context.today);
  else
    select d as first_day, d as last_day into days from audience.parse_day(value, path, context.today) d;
  end if;
  if days.first_day is null or days.last_day is null then
    perform audience.raise_rule_error(path, 'an anniversary needs both ends', 'Write {"from": "today", "to": "in 7 days"}.');
  end if;

  return jsonb_build_object('column', operand.plan || '{"as": "month_day"}', 'op', 'in', 'values', array(
    select distinct month_day
    from generate_series(0, least(days.last_day - days.first_day, 366)) n,
      unnest(array[
        to_char(days.first_day + n, 'FMMM') || to_char(days.first_day + n, 'DD'),
        case when to_char(days.first_day + n + 1, 'MMDD') = '0301' then '229' end]) month_day
    where month_day is not null
    order by 1));
end $$;
