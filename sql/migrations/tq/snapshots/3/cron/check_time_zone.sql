-- Raises an error unless time_zone is an IANA name. Postgres also accepts abbreviations, which ignore daylight saving time, and
-- POSIX offsets, in which UTC+3 is west of Greenwich.
create or replace function tq.check_time_zone(time_zone text) returns void
language plpgsql stable as $$
begin
  if not exists (select from pg_catalog.pg_timezone_names z where z.name = time_zone and z.name !~ '^(posix|right)/') then
    raise invalid_parameter_value using
      message = format('unknown time zone "%s"', time_zone),
      hint = 'Use a name from pg_timezone_names, such as Europe/Berlin.';
  elsif time_zone in ('CET', 'EET', 'MET', 'WET') then
    raise invalid_parameter_value using
      message = format('time zone "%s" has daylight saving time, which Postgres ignores for that name', time_zone),
      hint = 'Name a city, such as Europe/Berlin.';
  end if;
end $$;
