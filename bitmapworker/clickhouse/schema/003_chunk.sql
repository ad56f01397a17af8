-- Chunks are dense already, so they are not compressed, and large parts are
-- left alone, as merging them would only rewrite them. They are not synced, so a
-- power cut may break any number of parts, and the table must open without them.
create table if not exists muster.chunk (
  set_id UUID,
  position UInt32,
  date_created DateTime default now(),
  data String codec(NONE)
)
engine = MergeTree order by (set_id, position)
settings index_granularity = 64, index_granularity_bytes = 262144,
  max_bytes_to_merge_at_max_space_in_pool = 16777216, max_avg_part_size_for_too_many_parts = 1048576,
  max_suspicious_broken_parts = 1000000000, max_suspicious_broken_parts_bytes = 1000000000000000
comment 'The content of the sets and pieces that audience.stored_set in Postgres lists.'
