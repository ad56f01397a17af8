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
        'name', (task ->> 'name') || ' ' || batch_number,
        'params', coalesce(nullif(task -> 'params', 'null'), '{}') || jsonb_build_object('items', batch_items)
      )
      order by batch_number
    ), '[]')
    from (
      select (item_number - 1) / size + 1 as batch_number, jsonb_agg(item order by item_number) as batch_items
      from jsonb_array_elements(items) with ordinality i (item, item_number)
      group by 1
    ) batches
  );
end $$;

comment on function tq.batch is
  'Splits items into batches of up to size and returns one copy of task per batch, named "NAME 1", "NAME 2" and so on, with the batch '
  'in params.items.';
