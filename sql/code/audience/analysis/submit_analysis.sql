-- Submits a process of two tasks: a snapshot, then the task of type audience.NAME, which analyzes the members of plan.
create or replace function audience.submit_analysis(name text, plan jsonb) returns bigint
language plpgsql as $$
begin
  return tq.submit(name, jsonb_build_array(
    audience.build_task('snapshot', 'audience.snapshot', plan), audience.build_task(name, 'audience.' || name, plan, '{snapshot}')));
end $$;
