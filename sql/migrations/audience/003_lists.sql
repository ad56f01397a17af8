-- Lists, the contacts that they are matched against, and suppression.

create table audience.source_contacts (
  source_id int primary key references audience.source on delete cascade,
  phone_column text,
  email_column text,
  country text,
  constraint has_a_column check (phone_column is not null or email_column is not null)
);

comment on table audience.source_contacts is 'The columns that lists of phones, e-mail addresses and hashes are matched against.';
comment on column audience.source_contacts.country is 'That of the phones with no country code.';

create table audience.list (
  id int generated always as identity primary key,
  name text not null unique,
  is_suppression boolean not null default false,
  version bigint not null default 0,
  date_created timestamptz not null default now(),
  date_changed timestamptz not null default now(),
  constraint name_is_short check (length(name) between 1 and 200)
);

comment on table audience.list is 'Client ids, phones, e-mail addresses or hashes that rules can name.';
comment on column audience.list.is_suppression is 'Its clients are subtracted from every result.';
comment on column audience.list.version is 'Rises with each put and each batch of additions.';

create table audience.list_batch (
  id bigint generated always as identity primary key,
  list_id int references audience.list on delete set null,
  entries bigint not null default 0,
  stored jsonb not null default '{}',
  kinds text[] not null default '{}',
  date_changed timestamptz not null
);
create index list_batch_by_list on audience.list_batch (list_id);

comment on table audience.list_batch is 'A run of a list''s entries in ClickHouse. A list is the union of its batches.';
comment on column audience.list_batch.list_id is 'Null while the batch is being written, and again once it has been replaced.';
comment on column audience.list_batch.stored is 'How many rows ClickHouse has of each form: id, md5, sha256 and sha512.';
comment on column audience.list_batch.kinds is 'What the entries were as they were put: those forms, phone and email.';

create table audience.list_request (
  id bigint generated always as identity primary key,
  list_name text not null,
  entries text[],
  kind text,
  country text,
  replaces boolean not null,
  suppress boolean not null,
  force boolean not null,
  process_id bigint,
  receipt jsonb,
  error text,
  hint text,
  date_created timestamptz not null,
  constraint entries_go_once_settled check ((entries is null) = (receipt is not null or error is not null))
);
create index list_request_pending on audience.list_request (id) where entries is not null;

comment on table audience.list_request is 'The arrays that SQL has put into or added to lists, on their way to ClickHouse.';
comment on column audience.list_request.receipt is 'What was read, and the process that counts the matched rows.';

create table audience.list_intake (process_id bigint);
create unique index list_intake_has_one_row on audience.list_intake ((true));
insert into audience.list_intake default values;

comment on table audience.list_intake is 'The process that has yet to read the pending additions, if there is one.';

-- One at a time, so that additions which arrive meanwhile share the next.
select tq.set_queue('list_intake', 1);

create table audience.suppression (version bigint not null default 0);
create unique index suppression_has_one_row on audience.suppression ((true));
insert into audience.suppression default values;

comment on table audience.suppression is 'One row, which is updated with every change to what is suppressed.';

alter table audience.settings
  add erase_grace interval not null default '5 seconds' check (erase_grace >= '0'),
  add erase_patience interval not null default '7 days' check (erase_patience >= '0');

comment on column audience.settings.erase_grace is 'How long readers of the feed get to read an erased client''s exit.';
comment on column audience.settings.erase_patience is 'How long an erasure waits for a destination that is behind.';

create table audience.erasure (
  id bigint generated always as identity primary key,
  client_ids text[],
  clients int not null,
  process_id bigint,
  position bigint,
  date_requested timestamptz not null,
  date_published timestamptz,
  date_due timestamptz,
  date_erased timestamptz,
  constraint ids_go_with_the_rest check ((client_ids is null) = (date_erased is not null))
);
create index erasure_pending on audience.erasure (id) where date_erased is null;

comment on table audience.erasure is 'Each call of audience.erase, and how far it has come.';
comment on column audience.erasure.position is 'That of audience.publishing once the exits were published.';
comment on column audience.erasure.date_due is 'When readers of the feed have had their time.';

create table audience.erased (
  key bytea not null default uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()),
  numbers_set uuid,
  digests bigint not null default 0,
  purges bigint not null default 0
);
create unique index erased_has_one_row on audience.erased ((true));
insert into audience.erased default values;

comment on table audience.erased is 'One row, on all who were ever erased.';
comment on column audience.erased.numbers_set is 'The numbers that they had, which stay suppressed since older sets still hold them.';
comment on column audience.erased.digests is 'How many rows audience.erased_digest has.';
comment on column audience.erased.purges is 'Rises whenever runners must forget what they hold in memory.';

create table audience.erased_digest (digest bytea primary key check (length(digest) = 16));

comment on table audience.erased_digest is 'The start of the SHA-256 of audience.erased.key and each erased id. Such an id never gets a number.';

select tq.set_queue('erasure', 1);
