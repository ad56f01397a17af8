-- These are security invoker functions: the caller's privileges determine whether closed task types are allowed.

create or replace function tq.submit_as_caller(
  type text, graphs jsonb[], priority int, deadline timestamptz, start_at timestamptz, idempotency_key text
) returns bigint[]
language plpgsql as $$
begin
  if has_function_privilege('tq.create_processes'::regproc, 'execute') then
    return tq.create_processes(type, graphs, priority, deadline, start_at, idempotency_key);
  end if;
  return tq.create_submitter_processes(type, graphs, priority, deadline, start_at, idempotency_key);
end $$;

comment on function tq.submit_as_caller is 'Internal. The shared implementation of tq.submit and tq.submit_many.';

create or replace function tq.submit(
  type text, tasks jsonb, priority int default 0,
  deadline timestamptz default null, start_at timestamptz default null, idempotency_key text default null
) returns bigint
language plpgsql as $$
begin
  return (tq.submit_as_caller(type, array[tasks], priority, deadline, start_at, idempotency_key))[1];
end $$;

comment on function tq.submit is
  'Submits a graph of tasks in the current transaction and returns the process id. Lower priority values run first.';

create or replace function tq.submit_many(
  type text, graphs jsonb[], priority int default 0, deadline timestamptz default null, start_at timestamptz default null
) returns bigint[]
language plpgsql as $$
begin
  return tq.submit_as_caller(type, graphs, priority, deadline, start_at, null);
end $$;

comment on function tq.submit_many is 'Submits one process per graph and returns their ids in the same order.';
