create table if not exists muster.list_entry (
  batch Int64 codec(DoubleDelta, LZ4),
  form Enum8('id' = 0, 'md5' = 1, 'sha256' = 2, 'sha512' = 3),
  row UInt32 codec(Delta, LZ4),
  id String,
  digest FixedString(16) codec(NONE)
)
engine = MergeTree order by batch
settings fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
comment 'The entries of the batches that audience.list_batch in Postgres lists: an id, or the start of the hash of a contact.'
