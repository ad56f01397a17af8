create table if not exists muster.rejected_event (
  source_id Int32,
  date_received DateTime64(3, 'UTC'),
  position UInt32,
  client String comment 'The id of the client, or empty if none could be read.',
  reason String,
  event String codec(ZSTD)
)
engine = MergeTree partition by source_id order by (date_received, position)
ttl toDateTime(date_received) + interval 14 day
settings fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10
comment 'The events that were refused, as they were sent.'
