-- Compiles a `sequence`: steps that a client's rows must match in time order.
create or replace function audience.compile_sequence(rule jsonb, path text, context audience.context) returns jsonb
language plpgsql stable as $$
declare
  max_steps constant int := 32;
  source jsonb;
  rows jsonb;
  sequence jsonb;
  period record;
begin
  perform audience.expect_keys(rule, path, '{source,sequence,not_followed_by,within,where,near,during}');
  source := audience.compile_source(rule->'source', path || '.source');
  perform audience.expect_type(rule->'sequence', path || '.sequence', 'array', 'List the steps, each written like a where.');
  if not source ? 'time' then
    perform audience.raise_rule_error(path || '.sequence', format('source "%s" has no time column', source->>'name'), 'Give it one with --time.');
  elsif jsonb_array_length(rule->'sequence') not between 1 and max_steps then
    perform audience.raise_rule_error(path || '.sequence', format('a sequence has 1 to %s steps', max_steps), 'Each is written like a where.');
  end if;

  rows := audience.compile_rows(source, rule, path, context);
  sequence := jsonb_build_object('rows', rows, 'until', rows->'window'->'to', 'steps', (
    select jsonb_agg(audience.compile_where(source, e.step, format('%s.sequence[%s]', path, e.position - 1), context) order by e.position)
    from jsonb_array_elements(rule->'sequence') with ordinality e (step, position)));
  if rule ? 'within' then
    period := audience.parse_period(rule->'within', path || '.within', '{second,minute,hour,day,week}');
    sequence := sequence || jsonb_build_object('within', extract(epoch from format('%s %s', period.amount, period.unit)::interval)::bigint);
  end if;
  if rule ? 'not_followed_by' then
    -- not_followed_by also applies after the window: a purchase on the next day means that the basket was not abandoned.
    sequence := jsonb_set(sequence, '{rows,window,to}', to_jsonb(audience.to_day_number(context.as_of)))
      || jsonb_build_object('unless', audience.compile_where(source, rule->'not_followed_by', path || '.not_followed_by', context));
  end if;
  return jsonb_build_object('sequence', jsonb_set(sequence, '{rows,window,undated}', 'false'));
end $$;
