-- Records a failed attempt. The task runs again after retry_delay, or ends with final_status if retry_delay is null or
-- max_attempts is reached.
create or replace function tq.record_failure(failed_id bigint, cause text, final_status text, retry_delay interval)
returns void
language plpgsql as $$
declare
  has_attempts boolean;
begin
  update tq.task_record t set failures = t.failures + 1, error = cause where t.id = failed_id
  returning t.failures < t.max_attempts into has_attempts;

  if has_attempts and retry_delay is not null then
    perform tq.postpone_task(failed_id, retry_delay);
  else
    perform tq.fail_permanently(failed_id, final_status, cause);
  end if;
end $$;

create or replace function tq.fail(
  task_id bigint, attempt int, error text, permanent boolean default false, timed_out boolean default false
) returns boolean
language plpgsql security definer as $$
declare
  backoff interval;
begin
  if not tq.holds(task_id, attempt) then
    return false;
  end if;
  -- Jitter of up to 25% keeps tasks that failed together from being retried together.
  select least(s.retry_delay * 2 ^ least(t.failures, 20), s.max_retry_delay) * (1 - random() / 4)
  into backoff
  from tq.task_record t, tq.setting s
  where t.id = task_id and permanent is not true;

  perform tq.record_failure(
    task_id, coalesce(error, 'the task failed'), case when timed_out then 'TIMEOUT' else 'FAILED' end, backoff
  );
  perform tq.wake_runners();
  return true;
end $$;

comment on function tq.fail is
  'Fails an attempt. The task is retried with exponential backoff unless permanent is true or no attempts remain. Returns false if '
  'the attempt is stale.';
