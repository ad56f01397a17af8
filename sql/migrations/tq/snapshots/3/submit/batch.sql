create or replace function tq.batch(task jsonb, items jsonb, size int) returns jsonb
language plpgsql immutable as $$
begin
  if (jsonb_typeof(task) = 'object' and jsonb_typeof(items) = 'array' and size > 0) is not true then
    raise invalid_parameter_value using
      message = 'a batch needs a task, a JSON array of items and a size above zero',
      hint = $h$For example: tq.batch('{"name": "mail", "type": "send_mail"}', '[1, 2, 3]', 2).$h$;
  end if;
  return (
    select coalesce(jsonb_agg(
      task || jsonb_build_object(
        'name', (task ->> 'name') || ' ' || number,
        'params', coalesce(nullif(task -> 'params', 'null'), '{}') || jsonb_build_object('items', batched)
      )
      order by number
    ), '[]')
    from (
      select (place - 1) / size + 1 as number, jsonb_agg(item order by place) as batched
      from jsonb_array_elements(items) with ordinality i (item, place)
      group by 1
    ) batches
  );
end $$;

comment on function tq.batch is
  'Copies of a task, named "NAME 1", "NAME 2" and so on, each with up to size of the items as params.items.';
