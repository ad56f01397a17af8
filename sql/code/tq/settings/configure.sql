create or replace function tq.configure(name text, value text) returns void
language plpgsql security definer as $$
declare
  names text[] := array(select jsonb_object_keys(to_jsonb(s) - 'is_only_row') from tq.setting s order by 1);
begin
  if name is null or name <> all (names) then
    raise invalid_parameter_value using
      message = format('there is no setting "%s"', name),
      hint = format('The settings are %s.', array_to_string(names, ', '));
  end if;
  execute format('update tq.setting set %I = %L', name, value);
end $$;

comment on function tq.configure is 'Sets the column of tq.setting with the given name to value.';
