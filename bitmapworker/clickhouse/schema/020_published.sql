create table if not exists muster.published (
  audience String,
  position UInt64,
  version UInt32,
  set_id UUID,
  patched_id UUID
)
engine = ReplacingMergeTree(position) order by audience
settings fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
comment 'A copy of audience.current_version in Postgres. The highest position counts, and version 0 marks a drop.'
