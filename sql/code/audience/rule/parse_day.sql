-- Parses a period such as "3 months", whose unit must be one of `units`.
create or replace function audience.parse_period(value jsonb, path text, units text[], out amount int, out unit text)
language plpgsql stable as $$
declare
  captures text[] := regexp_match(lower(value #>> '{}'), '^ *([0-9]{1,6}) +([a-z]+?)s? *$');
begin
  amount := captures[1]::int;
  unit := captures[2];
  if captures is null or amount = 0 or unit <> all (units)
    or amount > (case unit when 'year' then 300 when 'month' then 3600 when 'week' then 15000 when 'day' then 110000 end)
  then
    perform audience.raise_rule_error(path, audience.format_excerpt(value) || ' is not a period that is valid here',
      format('Write a count from 1 and a unit, such as "7 days", up to 300 years. The units: %ss.', array_to_string(units, 's, ')));
  end if;
end $$;

-- Parses a date: "2025-01-31", "today", "yesterday", "tomorrow", "30 days ago" or "in 1 month".
create or replace function audience.parse_day(value jsonb, path text, today date) returns date
language plpgsql stable as $$
declare
  hint constant text := 'Write a date as "2025-01-31", "today", "30 days ago" or "in 1 month".';
  date_text text := lower(value #>> '{}');
  period record;
  day date;
begin
  perform audience.expect_type(value, path, 'string', hint);
  if date_text ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}$' then
    begin
      day := make_date(left(date_text, 4)::int, substr(date_text, 6, 2)::int, right(date_text, 2)::int);
    exception when datetime_field_overflow then
      perform audience.raise_rule_error(path, format('there is no such date as %s', value), hint);
    end;
  elsif date_text in ('yesterday', 'today', 'tomorrow') then
    day := today + array_position(array['yesterday', 'today', 'tomorrow'], date_text) - 2;
  elsif date_text ~ '^in | ago$' then
    period := audience.parse_period(to_jsonb(regexp_replace(date_text, '^in | ago$', '')), path, '{day,week,month,year}');
    day := today + format('%s %s', case when date_text ~ '^in ' then period.amount else -period.amount end, period.unit)::interval;
  else
    perform audience.raise_rule_error(path, audience.format_excerpt(value) || ' is not a date', hint);
  end if;
  return day;
end $$;

-- Returns 'date' or 'time' if value has that syntax, valid or not, and null otherwise.
create or replace function audience.get_date_kind(value jsonb) returns text
language sql immutable
return case
  when value #>> '{}' ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}' then 'time'
  when value #>> '{}' ~* ('^([0-9]{4}-[0-9]{2}-[0-9]{2}|yesterday|today|tomorrow|now'
    '|in +[0-9]+ +(second|minute|hour|day|week|month|year)s? *| *[0-9]+ +(second|minute|hour|day|week|month|year)s? +ago)$') then 'date'
end;

-- Returns the days since 1970-01-01, as in ClickHouse, clamped to +/-1,000,000. Those limits mean unbounded.
create or replace function audience.to_day_number(day date) returns int
language sql immutable
return greatest(-1000000, least(1000000, day - date '1970-01-01'));
