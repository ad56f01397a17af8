alter table audience.erasure add clients_found int;
comment on column audience.erasure.clients is 'How many distinct ids were given.';
comment on column audience.erasure.clients_found is 'How many of those the dictionary or a source had.';

create unlogged table audience.erasure_input (client_id text);
comment on table audience.erasure_input is
  'Internal. Holds ids within one transaction. They arrive by COPY, whose data Postgres does not log as it does parameters.';

drop function audience.hide_clients(bigint, uuid, jsonb);
drop function audience.forget_clients(text[], uuid[]);

-- Earlier erasures left ids in ClickHouse's mutation entries. Every purge removes those, so one of no clients is queued.
insert into audience.erasure (client_ids, clients, date_requested)
select '{}', 0, now() where exists (select from audience.erasure e where e.date_erased is not null);

-- The token of `muster up` has every scope.
update audience.token t set scopes = t.scopes || '{contacts}' where t.name = 'up' and t.scopes @> '{read,write,ingest}';
comment on column audience.token.scopes is 'Some of read, write, ingest and contacts.';
