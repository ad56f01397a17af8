-- Cached results may predate the current meaning of not_followed_by, of arrays in keys, and of times in defined columns.
update audience.source s set generation = s.generation + 1;
