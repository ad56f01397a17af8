-- The params, results and errors of a process may contain personal data. They are visible to the role that submitted it and to
-- roles with SELECT on tq.process.error. The session's role is checked, even inside a security definer function.
create or replace function tq.can_read_payload(process_id bigint) returns boolean
language plpgsql stable security definer as $$
declare
  caller constant name := coalesce(nullif(current_setting('role'), 'none'), session_user);
begin
  if has_column_privilege(caller, 'tq.process'::regclass, 'error', 'select') then
    return true;
  end if;
  return exists (select from tq.process p where p.id = process_id and p.submitted_by = caller);
end $$;

comment on function tq.can_read_payload is
  'Returns whether the current role may read the params, results and errors of a process. A reader may only if it submitted the '
  'process.';

create or replace function tq.mask_error(error text, is_visible boolean) returns text
language sql immutable
return case when error is null or is_visible then error else 'the error is hidden, since another submitted the process' end;

comment on function tq.mask_error is 'Internal. Returns error if is_visible, and a placeholder otherwise.';
