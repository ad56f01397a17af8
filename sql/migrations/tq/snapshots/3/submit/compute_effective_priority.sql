-- Returns priority adjusted for a process's age and for the time left until its deadline. Lower values run first.
create or replace function tq.compute_effective_priority(
  priority int, age interval, time_left interval, aging_interval interval, aging_step int
) returns int
language sql immutable
return greatest(
  priority
    - floor(greatest(date_part('epoch', age), 0) / date_part('epoch', aging_interval)) * aging_step
    - case
      when time_left <= interval '1 hour' then 50
      when time_left <= interval '6 hours' then 25
      when time_left <= interval '24 hours' then 10
      else 0
    end,
  -2147483648
);
