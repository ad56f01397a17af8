-- Every stored text that may contain a client's id or contact. The worker searches them, so that no contact is sent to Postgres.
create or replace view audience.erasable_text (kind, key, is_json, content) as
select 'process_error', p.id::text, false, p.error from tq.process p where p.error is not null
union all
select 'task_error', t.id::text, false, t.error from tq.task_record t where t.error is not null
union all
select 'task_payload', t.id::text, true, jsonb_build_array(t.params, t.result)::text
from tq.task_record t join tq.process p on p.id = t.process_id where p.date_finished is not null and t.date_finished is not null
union all
select 'schedule_error', s.name, false, s.last_error from tq.schedule s where s.last_error is not null
union all
select 'chore_error', c.name, false, c.last_error from tq.chore c where c.last_error is not null
union all
select 'delivery_error', s.id::text, false, s.error from audience.subscription s where s.error is not null
union all
select 'list_request', r.id::text, false, concat_ws(' ', r.receipt->>'first_invalid', r.error, r.hint)
from audience.list_request r where r.entries is null;

comment on view audience.erasable_text is 'Internal. The texts that an erasure searches for ids and contacts.';

-- Redacts the texts that audience.erasable_text lists under kind and keys.
create or replace function audience.redact_texts(kind text, keys text[]) returns void
language plpgsql security definer as $$
declare
  notice constant text := 'the error was removed by an erasure';
begin
  case kind
  when 'process_error' then
    update tq.process p set error = notice where p.id = any (keys::bigint[]);
  when 'task_error' then
    update tq.task_record t set error = notice where t.id = any (keys::bigint[]);
  when 'task_payload' then
    perform audience.delete_processes(array(
      select t.process_id from tq.task_record t where t.id = any (keys::bigint[]) and t.type like 'audience.%'));
    perform tq.forget(task_id => k) from unnest(keys::bigint[]) k;
    update tq.task_record t set params = 'null', result = null, share_key = null where t.id = any (keys::bigint[]);
  when 'schedule_error' then
    update tq.schedule s set last_error = notice where s.name = any (keys);
  when 'chore_error' then
    update tq.chore c set last_error = notice where c.name = any (keys);
  when 'delivery_error' then
    update audience.subscription s set error = notice where s.id = any (keys::int[]) and s.error is not null;
  when 'list_request' then
    update audience.list_request r
    set receipt = r.receipt - 'first_invalid', error = case when r.error is not null then notice end, hint = null
    where r.id = any (keys::bigint[]);
  end case;
end $$;
