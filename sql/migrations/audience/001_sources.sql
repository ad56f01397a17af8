-- Settings, sources, the client dictionary and the catalogue of stored sets.

create table audience.settings (
  installation uuid not null default gen_random_uuid(),
  time_zone text not null default 'UTC',
  use_index boolean not null default true,
  keep_index interval not null default '14 days',
  keep_results interval not null default '2 days',
  delete_after interval not null default '1 hour',
  -- A gather's result is reused for a day, and must outlive that.
  constraint results_outlive_their_reuse check (keep_results >= interval '25 hours')
);
create unique index settings_has_one_row on audience.settings ((true));
insert into audience.settings default values;

comment on table audience.settings is 'The installation''s settings, in one row. Change them with update.';
comment on column audience.settings.installation is 'Ties this database to its ClickHouse database.';
comment on column audience.settings.time_zone is 'The zone whose days rules speak of, by its IANA name.';
comment on column audience.settings.use_index is 'False answers every condition by a scan.';
comment on column audience.settings.keep_index is 'How long an unused piece of the index or result of a scan is kept.';
comment on column audience.settings.keep_results is 'How long the members that a gather stored are kept.';
comment on column audience.settings.delete_after is 'How long a retired set stays in ClickHouse for those still reading it.';

create table audience.source (
  id int generated always as identity primary key,
  name text not null unique,
  database text not null,
  table_name text not null,
  client_column text,
  time_column text,
  owned boolean not null default false,
  is_population boolean not null default false,
  read_final boolean not null default false,
  generation int not null default 1,
  date_created timestamptz not null default now(),
  constraint name_is_short check (length(name) between 1 and 200),
  constraint population_has_clients check (client_column is not null or not is_population)
);

comment on table audience.source is 'A ClickHouse table or view that rules can name.';
comment on column audience.source.client_column is 'Null for a lookup table, which has no clients.';
comment on column audience.source.owned is 'Muster made the table, and drops it with the source.';
comment on column audience.source.is_population is 'If any source is marked, everybody is the clients of the marked ones.';
comment on column audience.source.read_final is 'The engine folds rows when it merges, so the table is read with FINAL.';
comment on column audience.source.generation is 'Part of every cache key of the source; raising it discards the index.';

create table audience.source_column (
  source_id int not null references audience.source on delete cascade,
  name text not null,
  position int not null,
  type text not null,
  kind text not null,
  scale int not null,
  min_value numeric,
  max_value numeric,
  expression text,
  primary key (source_id, name),
  constraint kind_is_known check (kind in
    ('integer', 'decimal', 'float', 'boolean', 'text', 'date', 'time', 'keyed', 'other'))
);

comment on table audience.source_column is 'The columns of each source, as ClickHouse last described them.';
comment on column audience.source_column.scale is 'The decimal places that a value keeps.';
comment on column audience.source_column.expression is 'The ClickHouse expression of a column that the table does not have.';

create table audience.dictionary (
  committed bigint not null default 0,
  reserved bigint not null default 0,
  size bigint not null default 0,
  gaps int8multirange not null default '{}',
  constraint numbers_fit_32_bits check (committed <= reserved and reserved < 4294967295)
);
create unique index dictionary_has_one_row on audience.dictionary ((true));
insert into audience.dictionary default values;

comment on table audience.dictionary is
  'Which rows of the client dictionary in ClickHouse count: the numbers below committed, less the gaps that abandoned attempts left.';

create table audience.stored_set (
  id uuid primary key,
  key text,
  source_id int references audience.source on delete set null,
  parts text[] not null default '{}',
  recipe jsonb,
  summary jsonb not null,
  chunks int not null,
  bytes bigint not null,
  durable boolean not null,
  date_created timestamptz not null,
  date_used timestamptz not null,
  date_retired timestamptz
);
create index stored_set_by_key on audience.stored_set (key) where date_retired is null;
create index stored_set_by_source on audience.stored_set (source_id);

comment on table audience.stored_set is 'Every set and piece of the index that is stored in ClickHouse.';
comment on column audience.stored_set.key is 'The digest of all that the content depends on; null if it must not be reused.';
comment on column audience.stored_set.parts is 'The parts of the source that it was made from. It is retired once one is gone.';
comment on column audience.stored_set.recipe is 'How to make a piece of the index again.';

create type audience.context as (
  today date,
  as_of date,
  time_zone text,
  -- The audiences that are being expanded, outermost first.
  audiences text[],
  depth int,
  -- Keep the rule's own order and record each set's JSON path.
  explain boolean
);
comment on type audience.context is 'What compiling a part of a rule needs to know of the whole.';

create type audience.operand as (plan jsonb, kind text, scale int, min_value numeric, max_value numeric);
comment on type audience.operand is 'A column as a plan holds it, and the values that it can be compared with.';

create table audience.role_member (
  grantee name primary key,
  role text not null
);
comment on table audience.role_member is 'Who holds which role, so that an upgrade can grant them its new functions.';
