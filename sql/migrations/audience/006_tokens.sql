-- The tokens of the HTTP API.

create table audience.token (
  name text primary key,
  hash bytea not null unique,
  scopes text[] not null,
  date_created timestamptz not null,
  date_expires timestamptz
);

comment on table audience.token is 'Who may call the HTTP API. A token itself is never stored.';
comment on column audience.token.hash is 'The SHA-256 of the token, which is too random to need a slow hash.';
comment on column audience.token.scopes is 'Some of read, write and ingest.';
comment on column audience.token.date_expires is 'Null if it lasts until it is revoked.';
