create table if not exists muster.durable_chunk as muster.chunk
engine = MergeTree order by (set_id, position)
settings index_granularity = 64, index_granularity_bytes = 262144,
  max_bytes_to_merge_at_max_space_in_pool = 16777216, min_rows_to_fsync_after_merge = 1,
  max_avg_part_size_for_too_many_parts = 1048576,
  fsync_after_insert = 1, fsync_part_directory = 1
comment 'Like chunk, for the sets that cannot be made again. Each insert is synced to disk.'
