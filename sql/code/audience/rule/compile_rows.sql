-- Compiles the row filter that the keys `where`, `near` and `during` of rule define on source.
create or replace function audience.compile_rows(source jsonb, rule jsonb, path text, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  first_day date;
  last_day date;
  predicates jsonb := '[]'::jsonb;
begin
  if rule ? 'during' then
    if not source ? 'time' then
      perform audience.raise_rule_error(path || '.during', format('source "%s" has no time column', source->>'name'),
        'Give it one with --time, or test a date column in where.');
    end if;
    select d.first_day, d.last_day into first_day, last_day
    from audience.compile_during(rule->'during', path || '.during', context.today) d;
  end if;
  if rule ? 'where' then
    predicates := audience.compile_where(source, rule->'where', path || '.where', context);
  end if;
  if rule ? 'near' then
    predicates := predicates || audience.compile_near(source, rule->'near', path || '.near');
  end if;
  return jsonb_build_object('source', source, 'where', predicates,
    'window', audience.compile_window(first_day, last_day, case when source ? 'time' then context.as_of end))
    || case when rule->'during' ? 'last' or rule #>> '{during,from}' ~* ' ago$' then '{"rolling": true}' else '{}' end::jsonb;
end $$;
