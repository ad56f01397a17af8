create or replace function audience.check_settings() returns trigger
language plpgsql as $$
begin
  -- Postgres also takes abbreviations and offsets, which ClickHouse and the runner do not.
  if not exists (select from pg_catalog.pg_timezone_names z where z.name = new.time_zone and z.name !~ '^(posix|right)/') then
    raise exception 'unknown time zone "%"', new.time_zone
      using errcode = 'invalid_parameter_value', hint = 'Use a name from pg_timezone_names, such as Europe/Berlin.';
  elsif new.time_zone in ('CET', 'EET', 'MET', 'WET') then
    raise exception 'time zone "%" has summer time in ClickHouse, and none in Postgres', new.time_zone
      using errcode = 'invalid_parameter_value', hint = 'Name a city, such as Europe/Berlin.';
  end if;
  return new;
end $$;

create or replace trigger check_settings before update of time_zone on audience.settings
for each row execute function audience.check_settings();
