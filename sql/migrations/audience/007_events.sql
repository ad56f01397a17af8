-- What event intake keeps in Postgres. The events, good and bad, are in ClickHouse.

create table audience.promoted_key (
  source_id int not null references audience.source on delete cascade,
  column_name text not null,
  bag text not null,
  key text not null,
  primary key (source_id, column_name)
);

comment on table audience.promoted_key is 'The columns that ClickHouse computes from a key of a property bag. Rules that name the key read them.';
