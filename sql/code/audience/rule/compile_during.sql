-- Returns the inclusive date range of a `during`. An unbounded end is null.
create or replace function audience.compile_during(during jsonb, path text, today date, out first_day date, out last_day date)
language plpgsql stable as $$
declare
  period record;
  length interval;
  current_unit_start timestamp;
  kind text := case when during ? 'last' then 'last' when during ? 'previous' then 'previous' end;
begin
  perform audience.expect_keys(during, path, '{from,to,last,previous}');
  if kind is null then
    first_day := case when during ? 'from' then audience.parse_day(during->'from', path || '.from', today) end;
    last_day := case when during ? 'to' then audience.parse_day(during->'to', path || '.to', today) end;
    if first_day > last_day then
      perform audience.raise_rule_error(path, format('from (%s) is after to (%s)', first_day, last_day), 'Both days are included.');
    end if;
    return;
  end if;

  if during - kind <> '{}' then
    perform audience.raise_rule_error(path, format('"%s" cannot be combined with another key', kind), 'Give last, or previous, or from and to.');
  end if;
  period := audience.parse_period(during->kind, path || '.' || kind, '{day,week,month,year}');
  length := format('%s %s', period.amount, period.unit)::interval;
  if kind = 'last' then
    first_day := (today - length)::date + 1;
    last_day := today;
  else
    current_unit_start := date_trunc(period.unit, today::timestamp);
    first_day := current_unit_start - length;
    last_day := current_unit_start::date - 1;
  end if;
end $$;

-- Returns a plan's window: the day numbers from first_day to the earlier of last_day and as_of. Rows with a null time ("undated")
-- match only if there is no `during`; as_of does not exclude them.
create or replace function audience.compile_window(first_day date, last_day date, as_of date) returns jsonb
language sql stable
return jsonb_build_object(
  'from', coalesce(case when first_day is not null then audience.to_day_number(first_day) end, -1000000),
  'to', audience.to_day_number(least(last_day, as_of)),
  'undated', first_day is null and last_day is null);
