-- Returns `instant` if it lies in the night window, and otherwise the start of the next window.
create or replace function audience.get_next_night_start(instant timestamptz) returns timestamptz
language plpgsql stable as $$
declare
  settings constant audience.settings := (select s from audience.settings s);
  local_timestamp constant timestamp := instant at time zone settings.time_zone;
  has_begun constant boolean := local_timestamp::time >= settings.night_starts;
  has_ended constant boolean := local_timestamp::time >= settings.night_ends;
begin
  if (case when settings.night_starts < settings.night_ends then has_begun and not has_ended else has_begun or not has_ended end) then
    return instant;
  end if;
  return (local_timestamp::date + has_begun::int + settings.night_starts) at time zone settings.time_zone;
end $$;

create or replace function audience.local_time(written text) returns timestamptz
language plpgsql set timezone = 'UTC' as $$
begin
  -- The function's SET clause restores the time zone on return.
  perform set_config('timezone', s.time_zone, true) from audience.settings s;
  return written::timestamptz;
end $$;

comment on function audience.local_time is 'Reads a time in the installation''s time zone, unless it names another.';

create or replace function audience.set_activation(name text, offer text, date_active timestamptz) returns void
language plpgsql security definer as $$
declare
  target constant audience.audience := audience.find_audience(name);
begin
  if coalesce(length(offer), 0) not between 1 and 200 then
    perform audience.raise_rule_error('offer', 'its name must be 1 to 200 characters', 'The name is how you move or withdraw it.');
  elsif date_active <= tq.now() or not isfinite(date_active) then
    perform audience.raise_rule_error('date_active', format('%s is not a time to come', date_active), 'audience.refresh refreshes it now.');
  end if;
  delete from audience.activation o where o.audience_id = target.id and o.offer = set_activation.offer;
  insert into audience.activation (audience_id, offer, date_active) select target.id, offer, date_active where date_active is not null;
end $$;

comment on function audience.set_activation is
  'Says when an offer that uses an audience starts, so that the audience is fresh by then. Null withdraws it.';

-- Starts the background refreshes that are due, and returns how many.
create or replace function audience.schedule_refreshes() returns int
language plpgsql security definer as $$
declare
  -- A refresh by age starts when this fraction of max_age has passed.
  max_age_fraction constant numeric := 0.9;
  failure_backoff constant interval := '10 minutes'::interval;
  settings constant audience.settings := (select s from audience.settings s);
  instant constant timestamptz := tq.now();
  due record;
  started_count int := 0;
begin
  delete from audience.activation o using audience.audience a
  where a.id = o.audience_id and o.date_active - settings.activation_lead <= instant
    and a.date_refreshed > instant - settings.activation_max_age and a.date_refreshed >= a.date_defined;

  for due in
    select a.id, a.name, d.deadline
    from audience.audience a
    left join audience.held_refresh h on h.audience_id = a.id
    left join tq.process p on p.id = a.background_process_id
    -- A refresh that is held or was rejected counts as an attempt: an immediate retry would be held too.
    cross join lateral (select greatest(a.date_refreshed, h.date_held, case p.status when 'COMPLETED' then p.date_finished end)) t (date_attempted)
    cross join lateral (
      select least(
        case when a.date_cron <= instant then a.date_cron end,
        case when coalesce(p.status not in ('FAILED', 'TIMEOUT', 'CANCELLED') or p.date_finished <= instant - failure_backoff, true) then least(
          case when a.max_age is not null and t.date_attempted is null then instant when t.date_attempted + a.max_age * max_age_fraction <= instant then t.date_attempted + a.max_age end,
          (select min(o.date_active) from audience.activation o
            where o.audience_id = a.id and o.date_active - settings.activation_lead <= instant
              and (h.date_held >= o.date_active - settings.activation_lead) is not true)) end)
    ) d (deadline)
    -- One background refresh per audience, unless the pending one is deferred to the night and this deadline is earlier.
    where d.deadline is not null
      and (p.id is null or p.date_finished is not null or (p.start_at > instant and d.deadline < p.deadline and d.deadline <= instant + interval '24 hours'))
    for no key update of a skip locked
  loop
    update audience.audience a
    set background_process_id = audience.refresh(due.name, deadline => due.deadline),
      date_cron = case when a.date_cron <= instant then tq.next_cron(a.cron, settings.time_zone, instant) else a.date_cron end
    where a.id = due.id;
    started_count := started_count + 1;
  end loop;

  delete from audience.activation o where o.date_active < instant;
  return started_count;
end $$;

comment on function audience.schedule_refreshes is 'Starts the background refreshes that are due. Runners call it every minute.';
