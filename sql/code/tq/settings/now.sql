create or replace function tq.now() returns timestamptz
language plpgsql stable security definer as $$
begin
  return (select coalesce(s.clock, clock_timestamp()) from tq.setting s);
end $$;

comment on function tq.now is 'Returns the queue''s current time: clock_timestamp(), unless tq.set_clock has frozen it.';

create or replace function tq.set_clock(instant timestamptz) returns void
language sql
begin atomic
  update tq.setting set clock = instant;
end;

comment on function tq.set_clock is 'For tests: freezes tq.now() at instant in all sessions. Null restores the real clock.';
