create or replace function audience.check_settings() returns trigger
language plpgsql security definer as $$
begin
  perform tq.check_time_zone(new.time_zone);
  return new;
end $$;

create or replace trigger check_settings before update of time_zone on audience.settings
for each row execute function audience.check_settings();
