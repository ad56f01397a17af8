lock table tq.engine_lock in exclusive mode;

-- Postgres compresses a row of over 2 kB, and its default method takes longer than the rest of a submit.
do $$
begin
  alter table tq.task_record alter params set compression lz4, alter result set compression lz4;
  alter table tq.share alter result set compression lz4;
exception when feature_not_supported then -- The server was built without LZ4.
  null;
end $$;
