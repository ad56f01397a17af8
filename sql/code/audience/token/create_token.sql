-- This is a security invoker function, which restricts it to the administrator.
create or replace function audience.create_token(name text, scopes text[] default '{read}', lifetime interval default null)
returns text
language plpgsql as $$
declare
  known_scopes constant text[] := '{read,write,ingest,contacts}'::text[];
  token constant text := 'muster_' || replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');
begin
  if coalesce(length(name), 0) not between 1 and 200 then
    raise invalid_parameter_value using
      message = 'a token needs a name of 1 to 200 characters', hint = 'Name it after the user or service that will use it.';
  elsif (cardinality(scopes) > 0 and scopes <@ known_scopes) is not true then
    raise invalid_parameter_value using
      message = format('a token cannot have the scopes %L', scopes), hint = 'Give one or more of read, write, ingest and contacts.';
  elsif lifetime <= '0' then
    raise invalid_parameter_value using
      message = format('a token''s lifetime must be positive, not %s', lifetime), hint = 'Give a time such as ''90 days'', or none.';
  end if;

  insert into audience.token values (
    name,
    sha256(convert_to(token, 'UTF8')),
    array(select s from unnest(known_scopes) s where s = any (scopes) or s = 'read' and scopes && '{write,contacts}'),
    tq.now(),
    tq.now() + lifetime)
  on conflict do nothing;
  if not found then
    raise duplicate_object using
      message = format('there is already a token "%s"', name), hint = 'Revoke it first, or choose another name.';
  end if;
  return token;
end $$;

comment on function audience.create_token is
  'Creates a token for the HTTP API and returns it. It cannot be retrieved later. The scopes write and contacts include read.';
