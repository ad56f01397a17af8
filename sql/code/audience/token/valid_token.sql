create or replace view audience.valid_token as
select t.name, t.hash, t.scopes from audience.token t where t.date_expires is null or t.date_expires > tq.now();

comment on view audience.valid_token is 'Internal. The tokens that have not expired.';

-- Returns whether a token may read the size and errors of a process with the given tq.process.on_behalf_of.
create or replace function audience.can_token_read_process(token_name text, on_behalf_of text) returns boolean
language sql stable
return exists (select from audience.valid_token t where t.name = token_name and (t.name = on_behalf_of or 'write' = any (t.scopes)));
