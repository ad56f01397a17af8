-- This is a security invoker function, which restricts it to the administrator.
create or replace function audience.revoke_token(name text) returns void
language plpgsql as $$
begin
  delete from audience.token t where t.name = revoke_token.name;
  if not found then
    raise no_data_found using message = format('there is no token "%s"', name), hint = 'audience.token lists them.';
  end if;
end $$;

comment on function audience.revoke_token is 'Revokes a token. Further requests with it are rejected and its open streams are closed.';
