create or replace function tq.now() returns timestamptz
language plpgsql stable security definer as $$
begin
  return (select coalesce(s.clock, clock_timestamp()) from tq.setting s);
end $$;

comment on function tq.now is 'The time by which the queue goes: the real one, unless tq.set_clock has stopped it.';

create or replace function tq.set_clock(instant timestamptz) returns void
language sql
begin atomic
  update tq.setting set clock = instant;
end;

comment on function tq.set_clock is 'For tests: stops tq.now() at an instant, in all sessions. Null lets it run again.';
