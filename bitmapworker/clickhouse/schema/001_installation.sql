create table if not exists muster.installation (id UUID)
engine = MergeTree order by tuple()
settings fsync_after_insert = 1, fsync_part_directory = 1
comment 'The id of the Postgres database that this one belongs to.'
