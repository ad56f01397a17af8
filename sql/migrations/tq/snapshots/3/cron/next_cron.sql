create or replace function tq.next_cron(expression text, time_zone text, after timestamptz) returns timestamptz
language plpgsql stable strict security definer as $$
declare
  shorthands constant jsonb := '{
    "@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *"
  }'::jsonb;
  fields text[] := regexp_split_to_array(coalesce(shorthands ->> lower(trim(expression)), trim(expression)), '\s+');
  today timestamp := date_trunc('day', after at time zone time_zone);
  minutes int[];
  hours int[];
  days int[];
  months int[];
  weekdays int[];
  day timestamp;
  matches_day boolean;
  matches_weekday boolean;
  next_time timestamptz;
begin
  if cardinality(fields) <> 5 then
    raise invalid_parameter_value using
      message = format('the cron expression "%s" does not have five fields', expression),
      hint = 'They are minute, hour, day of month, month and day of week.';
  end if;
  minutes := tq.parse_cron_field(fields[1], 0, 59);
  hours := tq.parse_cron_field(fields[2], 0, 23);
  days := tq.parse_cron_field(fields[3], 1, 31);
  months := tq.parse_cron_field(fields[4], 1, 12, '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}');
  weekdays := tq.parse_cron_field(fields[5], 0, 7, '{sun,mon,tue,wed,thu,fri,sat}');

  -- February 29 falls on each day of the week within 40 years.
  for days_ahead in 0 .. 40 * 366 loop
    day := today + make_interval(days => days_ahead);
    continue when date_part('month', day) <> all (months);
    matches_day := date_part('day', day) = any (days);
    matches_weekday := weekdays && array[date_part('dow', day), date_part('isodow', day)]::int[];
    -- As in cron, if both day of month and day of week are restricted, a match of either suffices.
    continue when not case when fields[3] ^@ '*' or fields[5] ^@ '*' then matches_day and matches_weekday else matches_day or matches_weekday end;

    select min(instant) into next_time
    from (select day + make_interval(hours => h, mins => m) as local from unnest(hours) h, unnest(minutes) m) times
    cross join lateral (
      -- A local time that a DST transition skips or repeats maps to one instant.
      select local at time zone time_zone
      union all
      -- An hourly schedule also fires in the first occurrence of a repeated hour.
      select earlier
      from (select (local - interval '24 hours') at time zone time_zone + interval '24 hours' as earlier) e
      where fields[2] = '*' and earlier at time zone time_zone = local
    ) instants (instant)
    where instant > after;
    if next_time is not null then
      return next_time;
    end if;
  end loop;

  raise invalid_parameter_value using
    message = format('the cron expression "%s" never fires', expression),
    hint = 'None of its months has such a day.';
end $$;

comment on function tq.next_cron is 'Returns the first time later than after at which a cron expression fires in time_zone.';
