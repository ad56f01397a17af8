create or replace function audience.record_promotion(source_id int, properties_column text, key text, column_name text) returns void
language sql as $$
  insert into audience.promoted_key (source_id, properties_column, key, column_name)
  values (record_promotion.source_id, record_promotion.properties_column, record_promotion.key, record_promotion.column_name)
  on conflict on constraint promoted_key_pkey do update set properties_column = excluded.properties_column, key = excluded.key
$$;

comment on function audience.record_promotion is
  'Internal. Records that column_name is computed from a key of a Map or JSON column, so that rules read it instead.';
