create or replace function audience.find_audience(name text) returns audience.audience
language plpgsql stable as $$
declare
  result audience.audience;
begin
  select * into result from audience.audience a where a.name = find_audience.name;
  if not found then
    raise exception 'unknown audience "%"', name
      using errcode = 'undefined_object', hint = 'audience.audience lists the audiences, and audience.define adds one.';
  end if;
  return result;
end $$;

create or replace view audience.current_version as
select v.* from audience.audience a join audience.version v on v.audience_id = a.id and v.version = a.version;

comment on view audience.current_version is 'The latest version of each audience that has one.';

create or replace view audience.held as
select a.name as audience, h.reason, h.size, h.entered, h.exited, h.date_held, h.process_id
from audience.held_refresh h join audience.audience a on a.id = h.audience_id;

comment on view audience.held is 'The refreshes that wait for audience.approve or audience.reject.';

create or replace view audience.status as
select a.name as audience, v.version, v.size, a.date_refreshed, a.cron, a.max_age, h.reason as held,
  case when p.date_finished >= coalesce(a.date_refreshed, '-infinity') then tq.mask_error(p.error, tq.can_read_payload(p.id)) end as error
from audience.audience a
left join audience.current_version v on v.audience_id = a.id
left join audience.held_refresh h on h.audience_id = a.id
left join tq.process p on p.id = a.background_process_id;

comment on view audience.status is 'One row per audience, with the reason that a refresh is held, or the error of the last background refresh.';
