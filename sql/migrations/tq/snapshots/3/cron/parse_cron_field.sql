-- Returns the values from low to high that one field of a cron expression matches. names[i] is an alias for low + i - 1.
create or replace function tq.parse_cron_field(field text, low int, high int, names text[] default '{}') returns int[]
language plpgsql immutable as $$
declare
  numeric_field text := lower(field);
  term text;
  parts text[];
  first int;
  last int;
  step int;
  allowed int[] := '{}'::int[];
begin
  for i in 1 .. cardinality(names) loop
    numeric_field := regexp_replace(numeric_field, '\m' || names[i] || '\M', (low + i - 1)::text, 'g');
  end loop;

  foreach term in array string_to_array(numeric_field, ',') loop
    parts := regexp_match(term, '^(?:\*|([0-9]{1,2})(?:-([0-9]{1,2}))?)(?:/([0-9]{1,2}))?$');
    first := coalesce(parts[1]::int, low);
    last := coalesce(parts[2]::int, case when parts[3] is null then parts[1]::int end, high);
    step := coalesce(parts[3]::int, 1);
    if high = 7 and last = 0 and first > 0 then -- as in fri-sun
      last := 7;
    end if;
    if parts is null or first < low or last > high or first > last or step = 0 then
      raise invalid_parameter_value using
        message = format('"%s" is not a cron field with values from %s to %s', field, low, high),
        hint = 'A field is a list of *, N or N-M, each with an optional /STEP.';
    end if;
    allowed := allowed || array(select generate_series(first, last, step));
  end loop;
  return allowed;
end $$;
