-- Builds pieces of the index that a gather made do without. They are shared for a short
-- time only: a runner asks for a piece because the catalogue does not have it now.
create or replace function audience.build_later(builds jsonb) returns void
language plpgsql security definer as $$
begin
  perform tq.submit('build', jsonb_agg(
    audience.task('build ' || b.number, 'audience.build', b.params) || '{"queue": "background", "share": "5 seconds"}'), priority => 100)
  from jsonb_array_elements(builds) with ordinality b (params, number);
end $$;
