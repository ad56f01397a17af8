-- Small granules keep it cheap to find the ids of a few scattered clients.
create table if not exists muster.client (
  number UInt32 codec(Delta, LZ4),
  id String,
  natural_id UInt64 materialized if(toString(toUInt64OrZero(id)) = id, toUInt64OrZero(id), 0)
    comment 'The id if it is how a positive integer prints, else 0. It is much quicker to read than the text.'
    codec(T64) settings (min_compress_block_size = 8192)
)
engine = MergeTree order by number
settings index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
comment 'The client dictionary. audience.dictionary in Postgres says which numbers count.'
