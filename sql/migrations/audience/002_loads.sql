-- What `muster load` has loaded, and what it is loading.

create table audience.load (
  source_id int not null references audience.source on delete cascade,
  digest bytea not null,
  file_name text not null,
  row_count bigint not null,
  date_loaded timestamptz not null default now(),
  primary key (source_id, digest),
  constraint digest_is_sha256 check (length(digest) = 32)
);

comment on table audience.load is 'The files whose rows are now in each loaded source.';
comment on column audience.load.digest is 'SHA-256 of the content, unzipped and decoded. A source takes the same content once.';

create table audience.pending_load (
  source_name text primary key,
  digest bytea,
  file_name text,
  row_count bigint,
  replaces boolean,
  client_column text,
  time_column text,
  table_uuid uuid,
  table_rows bigint,
  last_block bigint,
  date_started timestamptz not null default now()
);

comment on table audience.pending_load is 'The loads that may have a staging table in ClickHouse.';
comment on column audience.pending_load.table_uuid is
  'Set from just before the load is published until it is recorded. It was published if the source''s table has this UUID and table_rows.';
comment on column audience.pending_load.last_block is 'For an append in place, the number of the table''s last block before it.';
